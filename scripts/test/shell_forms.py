#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-only
"""shell_forms.py FILE...: finds the forms in which a shell test would miss a failure.

selftests/support/tap.sh sees every command that fails outside a condition. These forms make
a condition of a command without looking like one. Quoted text counts, as a guest may run it.
A line that means what it says ends with the comment "# as is".
"""

import re
import sys

# A line is searched with the brackets of these tests emptied, unless the rule is about them.
TESTS = re.compile(r"\[\[ .*? \]\]|\(\(.*?\)\)")
CONDITION = re.compile(r"\s*(if|elif|while|until) ")

COMMAND_RULES = {
    r"&&($| \[\[| \(\(| \{| [\"a-z_]\S*(?!\S| [=~]=? ))":
        "a failure before && is ignored; give each command a line of its own, or use ;",
    r"(^\s*|[;{'\"] ?)! [^-]": "! takes any error for a no; use assert_fails",
    r"grep .*\|\| (true|:)\)": "this hides errors too; use matching in place of grep",
    r"(?<!-)\bwait (\S+ \"?\$|\"\$\{\w+\[@)": "wait gives only the last status; use wait_all",
}
TEST_RULE = re.compile(r"-z \"?\$\((?![<(])|\$\((?![<(]).*\)\"? != ")
TEST_ADVICE = "this holds if the command fails; use assert_no_match, or assign the output first"


def findings(line: str) -> list[str]:
    if line.lstrip().startswith("#") or line.endswith("# as is"):
        return []
    found = [TEST_ADVICE for test in TESTS.findall(line) if TEST_RULE.search(test)]
    if not CONDITION.match(line):
        commands = TESTS.sub("[[]]", line)
        found += [advice for rule, advice in COMMAND_RULES.items() if re.search(rule, commands)]
    return found


def main() -> int:
    status = 0
    for path in sys.argv[1:]:
        with open(path, encoding="utf-8") as file:
            for number, line in enumerate(file, 1):
                for advice in findings(line.rstrip()):
                    print(f"{path}:{number}: {advice}")
                    status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
