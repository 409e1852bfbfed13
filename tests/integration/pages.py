"""The code blocks of the manual."""

import re

from harness import ROOT


def read_code_blocks(page, language):
    """In the pages that tests run, `sh` blocks are run and `console` blocks are not."""
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks, f"{page} has no {language} block"
    return blocks
