"""The course's lessons in order, and how each one's script is run."""

import runpy
from collections.abc import Sequence
from pathlib import Path

from bayesrun.course.lesson import SETTING, Lesson, Setting
from bayesrun.errors import ModelError, did_you_mean

LESSONS = (
    "marbles",
    "updating",
    "priors",
    "grid",
    "quap",
    "mcmc",
    "coin",
    "touch",
    "quiz",
    "regression",
    "multilevel",
    "comparison",
)
SCRIPTS = Path(__file__).with_name("lessons")


def chosen(names: Sequence[str]) -> list[str]:
    """The lessons in the course's order: all of them if none is named."""
    for name in names:
        if name not in LESSONS:
            cure = f"{did_you_mean(name, LESSONS)} The lessons are {', '.join(LESSONS)}."
            raise ModelError(f"There is no lesson called {name}.\n{cure.strip()}")
    return [name for name in LESSONS if name in names or not names]


def run_lesson(name: str, setting: Setting) -> Lesson:
    """Run a lesson's script, and return the `Lesson` that it made."""
    script, token = SCRIPTS / f"{name}.py", SETTING.set(setting)
    try:
        lesson: Lesson = runpy.run_path(str(script))["lesson"]
    finally:
        SETTING.reset(token)
    lesson.script = script.read_text("utf-8")
    return lesson
