"""Draw a synthetic annotation table, without images, from a recipe. The same recipe always gives the same cells.

`columns` maps each header to a draw:

    text                          itself, with {n} (row), {p} (patient) and {x} {y} {w} {h} {x2} {y2} (a box) filled in
    [draw, ...]                   one of them
    {range: [low, high]}          a number with as many decimals as `low`
    {date: format}                a day
    {some: [...], join: text}     mostly one of them, else two
    {prose: [draw, ...]}          all of them, in order
    {by: header, map: {cell: draw}, else: draw}
    {patient: draw}               drawn once for each patient, who has `rows_per_patient` rows
    {one_hot: [header, ...]}      these columns instead, of which one holds 1

A header that starts with "_" is drawn for others to follow, and is not written. `dictionary` maps headers to
descriptions, and makes the table a workbook with a second sheet.
"""

import csv
import random
import re
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import yaml
from openpyxl import Workbook

ROWS = 120


def write_table(recipe_path: Path, folder: Path) -> Path:
    """Write the recipe's table into `folder`, as CSV or XLSX under the recipe's name."""
    # The base loader keeps "no", "01" and "1.0" as they were typed.
    recipe = yaml.load(recipe_path.read_text(encoding="utf-8"), yaml.BaseLoader)
    rows = [_row(recipe, recipe_path.stem, index) for index in range(ROWS)]
    grid = [list(rows[0]), *(list(row.values()) for row in rows)]
    folder.mkdir(parents=True, exist_ok=True)
    if "dictionary" in recipe or recipe.get("file") == "xlsx":
        return _workbook(grid, recipe.get("dictionary"), folder / f"{recipe_path.stem}.xlsx")
    path = folder / f"{recipe_path.stem}.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(grid)
    return path


def _row(recipe: dict[str, Any], name: str, index: int) -> dict[str, str]:
    rng, patient = random.Random(f"{name} row {index}"), index // int(recipe.get("rows_per_patient", 1)) + 1
    x, y, w, h = rng.randint(20, 300), rng.randint(20, 300), rng.randint(24, 180), rng.randint(24, 180)
    slots = {"n": index + 1, "p": patient, "x": x, "y": y, "w": w, "h": h, "x2": x + w, "y2": y + h}
    row: dict[str, str] = {}
    for header, draw in recipe["columns"].items():
        match draw:
            case {"one_hot": headers}:
                marked = rng.choice(headers)
                row |= {each: str(int(each == marked)) for each in headers}
            case {"patient": shared}:
                row[header] = _cell(shared, random.Random(f"{name} {header} {patient}"), row, slots)
            case _:
                row[header] = _cell(draw, rng, row, slots)
    return {header: cell for header, cell in row.items() if not header.startswith("_")}


def _cell(draw: object, rng: random.Random, row: dict[str, str], slots: dict[str, int]) -> str:
    match draw:
        case str():
            return draw.format(**slots)
        case list():
            return _cell(rng.choice(draw), rng, row, slots)
        case {"range": [low, high]}:
            return f"{rng.uniform(float(low), float(high)):.{len(low.partition('.')[2])}f}"
        case {"date": pattern}:
            return (date(2018, 1, 1) + timedelta(days=rng.randrange(1800))).strftime(pattern)
        case {"some": values, "join": separator}:
            return str(separator.join(rng.sample(values, rng.choice((1, 1, 1, 2)))))
        case {"prose": parts}:
            return " ".join(_cell(part, rng, row, slots) for part in parts)
        case {"by": header, "map": draws, **rest}:
            return _cell(draws.get(row[header], rest.get("else", "")), rng, row, slots)
    raise ValueError(f"{draw!r} is no draw")


def _workbook(grid: list[list[str]], dictionary: dict[str, str] | None, path: Path) -> Path:
    book = Workbook()
    data = book.worksheets[0]
    data.title = "Data"
    for cells in grid:
        data.append([float(cell) if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", cell) else cell or None for cell in cells])
    if dictionary:
        sheet = book.create_sheet("Data dictionary")
        for line in [("Variable", "Description"), *dictionary.items()]:
            sheet.append(line)
    book.save(path)
    return path
