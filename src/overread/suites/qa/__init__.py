"""Questions about one or several images: multiple choice, yes/no, open answer, box and free text."""
