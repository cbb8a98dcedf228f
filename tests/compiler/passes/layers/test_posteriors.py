from tests.compiler.passes.support import assert_means  # noqa: F401
