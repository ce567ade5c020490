"""`python -m funcgrad` checks a compiled gradient, and finds the published minimum."""

from funcgrad.__main__ import main


def test_demo(capsys):
    assert main() == 0
    printed = capsys.readouterr().out
    assert "of finite differences" in printed
    for words in ["found  -44.326801", "6 zero modes", "gradcheck of energy passed", "with jit"]:
        assert words in printed
