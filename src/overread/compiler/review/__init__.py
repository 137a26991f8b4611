"""A person's review of a `qa` benchmark: a page for a random sample, and the pass rates of its verdicts."""

from overread.compiler.review.page import is_review_page, review_page
from overread.compiler.review.rates import Reviewed, pass_rates
from overread.compiler.review.sample import Sample
from overread.compiler.review.verdicts import read_verdicts

__all__ = ["Reviewed", "Sample", "is_review_page", "pass_rates", "read_verdicts", "review_page"]
