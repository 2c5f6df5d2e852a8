import pytest

from twin.report.console import print_table


@pytest.mark.parametrize("columns", [60, 80, 200])
def test_a_table_wider_than_the_terminal_loses_no_digit(columns, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(columns))
    print_table([["a-long-name-with-no-spaces-in-it", *["777.777777777"] * 5]], list("ABCDEF"))
    assert capsys.readouterr().out.count("7") == 5 * 12
