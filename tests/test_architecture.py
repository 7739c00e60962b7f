import ast
from pathlib import Path

import rfgrn

ORDER = [
    "errors", "extras", "files", "devices", "progress", "threads", "workers", "mixture", "radio", "data",
    "nets", "attacks", "grn", "export", "rivals", "sweep", "score", "report", "paper", "cli",
]  # fmt: skip


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for package, part, *_ in (f"{prefix}{alias.name}.".split(".") for alias in node.names):
                if package == "rfgrn" and part in ORDER:
                    yield part


def test_imports_point_only_up_the_list():
    root = Path(rfgrn.__file__).parent
    modules = [
        path for path in root.rglob("*.py") if path.name != "__main__.py" and path != root / "__init__.py"
    ]
    wrong = [
        (path.name, part)
        for path in modules
        for part in imported_parts(path)
        if ORDER.index(part) > ORDER.index(path.relative_to(root).parts[0].removesuffix(".py"))
    ]
    assert modules and not wrong
