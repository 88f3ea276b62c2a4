"""The Snakefile's imports add to the start-up time of every run and every cluster job."""

import re
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
LOAD_DEMO_SCRIPT = """
import sys
from pathlib import Path
from epiweave.runtime.settings.validation import read_settings

Project.load(read_settings(Path(CONFIG_FILE)))
print(*sys.modules)
"""


def test_snakefile_and_validation_do_not_import_numpy():
    files = [CHECKOUT / "Snakefile", *CHECKOUT.glob("rules/**/*.smk")]
    text = "\n".join(file.read_text() for file in files)
    imports = re.findall(r"(?m)^from epiweave\S* import (?:\([^)]*\)|.*)", text)
    program = "\n".join([*imports, LOAD_DEMO_SCRIPT])
    loaded = subprocess.check_output(
        [sys.executable, "-c", program], cwd=CHECKOUT, env={"PYTHONPATH": "scripts"}, text=True
    )
    assert "numpy" not in loaded.split()
