import re

from epiweave.runtime.settings.manual import update_settings_table
from projects import CHECKOUT


def test_settings_table_matches_schema():
    manual = (CHECKOUT / "config/README.md").read_text("utf-8")
    assert manual == update_settings_table(manual), (
        "run: python -m epiweave.runtime.settings.manual"
    )


def test_documentation_links_resolve():
    pages = [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
