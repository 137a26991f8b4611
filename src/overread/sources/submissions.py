"""Reading a table of answers that were made elsewhere."""

from pathlib import Path

from overread.core.submission import Answer, AnswerTable
from overread.errors import InputError
from overread.sources.roles import log_columns, usual_headers
from overread.tables import open_table


def read_answers(path: Path, layout: AnswerTable) -> list[Answer]:
    """One answer for each row of a table that has an id and an answer or a prediction."""
    table = open_table(path, expect=("id", "answer"))
    id_column, prediction = table.require(*usual_headers("id")), table.find(*usual_headers("prediction"))
    if prediction and (answer := table.find("answer")):
        cause = f'has both "{answer}" and "{prediction}", so "{answer}" may hold the references'
        raise InputError(cause, file=path, fix='Keep only the model\'s replies, in the column "answer".')
    columns = {"answer": prediction or table.require("answer")}
    columns |= {name: found for name in layout.also if (found := table.find(name))}
    log_columns({"id": id_column, **columns})
    answers = []
    for row in table.rows:
        if not row.text(id_column):
            raise row.error("is blank", column=id_column, fix="Give the case's public id or source id.")
        answers.append(Answer(row.text(id_column), {name: row.value(column) for name, column in columns.items()}))
    layout.check(answers)
    return answers
