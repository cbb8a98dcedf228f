from tests.compiler.passes.support import *  # noqa: F403
