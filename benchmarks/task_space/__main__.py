"""`python -m benchmarks.task_space [SET...]` plans each set's tables and pools their matches."""

import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import overread
from benchmarks.task_space.tables import write_table
from overread.tables import read_yaml

HERE = Path(__file__).parent


def measure(recipes: Path, scratch: Path) -> None:
    total = Counter[str]()
    for recipe in sorted(recipes.glob("*.yaml")):
        table, goal = write_table(recipe, scratch), read_yaml(recipe)["goal"]
        planned = overread.plan(table, goal=goal, out=scratch / recipe.name, reference=recipe)
        space, rules = planned.task_space, {each.field: each.rule for each in planned.rejected}
        total.update(tp=space.tp, fp=space.fp, fn=space.fn)
        print(f"{recipe.stem:<22} F1 {space.f1:.3f}")
        for task in space.extra:
            print(f"    extra:  {task.type} from {task.answer_field}")
        for task in space.missed:
            print(f"    missed: {task.type} from {task.answer_field} ({rules.get(task.answer_field, 'not rejected')})")
    f1 = 2 * total["tp"] / (2 * total["tp"] + total["fp"] + total["fn"])
    print(
        f"{recipes.name} (synthetic, model-labelled): TP {total['tp']}, FP {total['fp']}, FN {total['fn']}, F1 {f1:.3f}"
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(folder.name for folder in HERE.glob("[a-z]*/")):
        with TemporaryDirectory() as scratch:
            measure(HERE / name, Path(scratch))
