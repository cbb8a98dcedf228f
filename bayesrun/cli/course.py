"""`bayesrun course`."""

from argparse import Namespace

from bayesrun.cli import output
from bayesrun.course.lesson import Setting, write_lessons
from bayesrun.course.run import chosen, run_lesson


def run(args: Namespace) -> bool:
    names = chosen(args.lessons)
    args.out.mkdir(parents=True, exist_ok=True)
    setting = Setting(("jags", "stan") if args.backend == "both" else (args.backend,), args.out)
    lessons, off = {}, []
    for name in names:
        lesson = lessons[name] = run_lesson(name, setting)
        judged = [check for check in lesson.checks if not check.excuse]
        wrong = [f"  {check}" for check in judged if check.is_off]
        output.tell([f"{name}: {len(judged) - len(wrong)} of {len(judged)} numbers match", *wrong])
        off += wrong
    print(write_lessons(lessons, args.out / "index.html", "A first course in Bayesian models"))
    return not off
