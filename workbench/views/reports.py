"""Chooses a report's form by the name of its file."""

from pathlib import Path

from workbench.studies.storage.study import Study
from workbench.views.markdown import report_markdown


def report_text(study: Study, file: Path) -> str:
    if file.suffix.lower() in (".md", ".markdown"):
        return report_markdown(study)
    from workbench.views.html.report import report_html  # which loads matplotlib

    return report_html(study)
