"""The course: lessons that reproduce published models, and the tools to write another."""

from bayesrun.course.examples import example
from bayesrun.course.lesson import Lesson

__all__ = ["Lesson", "example"]
