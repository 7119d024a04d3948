import pytest

from tests import shared

HOSTILE = "=<img src=x onerror=alert(1)> {{7*7}} | \\input{x} [a](javascript:b)"


@pytest.fixture
def entries(prepared, write):
    """Real WMT20 en-de systems, one of them with a hostile card."""
    files = shared.system_files("newstest2020.en-de")
    for path in files:
        write(f"entries/{path.name}", path.read_bytes())
        write(f"entries/{path.stem}.toml", ['sets = "wmt20/en-de"'])
    card = [
        f"{key} = '{HOSTILE}'" for key in ("name", "description", "size", "training_data", "contamination")
    ]
    link = """link = 'https://example.org/"><script>alert(1)</script>'"""
    return write("entries/AFRL.1069.toml", ['sets = "wmt20/en-de"', link, *card]).parent
