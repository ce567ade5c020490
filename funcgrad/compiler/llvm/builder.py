"""Writes LLVM IR as text, which is several times quicker than building llvmlite's objects."""

from __future__ import annotations

import contextlib
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import Any

from funcgrad.compiler.llvm.links import Link, c_library

Operand = str | int

AS_IT_IS = "noinline optnone"
"""For a function that only makes long calls. LLVM would spend five times as long to improve it."""


def link_load(place: int) -> str:
    """The instruction that reads an entry of the table of links."""
    return f"load ptr, ptr getelementptr (ptr, ptr @links, i64 {place}), !invariant.load !{{}}"


class Module:
    def __init__(self) -> None:
        self.declarations: dict[str, None] = {}
        self.definitions: dict[str, str] = {}
        """Each function's text from its result type on, by its name. Private ones are `@f0`..."""
        self.named: dict[Hashable, Any] = {}
        """Functions that have been defined, by any key that their makers choose."""
        self.links: dict[Hashable, tuple[int, Link]] = {}
        """The entries of the table `@links`, which is filled when the code is loaded."""
        self.walks_arrays = False
        """It has a loop over single elements of arrays, which LLVM's usual passes improve."""

    def constant(self, data: bytes) -> str:
        """A pointer to a few bytes that LLVM can see."""
        name, text = f"@c{data.hex()}", "".join(f"\\{byte:02x}" for byte in data)
        line = f'{name} = private constant [{len(data)} x i8] c"{text}", align 16'
        self.declarations[line] = None
        return name

    def define(self, function: Function, name: str | None = None, attributes: str = "") -> str:
        """Adds a function and returns its name. An unnamed one is private, and is added once."""
        body = f"({', '.join(function.parameters)}) nounwind {attributes} {{\n{function.text()}\n}}"
        if body not in self.named:
            self.named[body] = name = f"@{name or f'f{len(self.definitions)}'}"
            self.definitions[name] = f"{function.returns} {name}{body}"
        return self.named[body]

    def text(self, definitions: dict[str, str], exports: Container[str], count: int) -> str:
        """A module of these functions, with room for `count` links."""
        # The memory manager reserves whole pages up front, by sizes that leave out its own table
        # of functions such as memcpy. Ours ends early in a page, so that that one fits after it.
        count = count if 0 < count % 512 <= 256 else count + -count % 512 + 1
        table = f"@links = dso_local externally_initialized global [{count} x ptr] zeroinitializer"
        texts = [f"define {'internal ' * (x not in exports)}{y}" for x, y in definitions.items()]
        return "\n".join([table, *self.declarations, *texts])


class Function:
    """Instructions are appended in order. Variables are stack slots, which LLVM makes registers."""

    def __init__(self, module: Module, parameters: Sequence[str], returns: str = "void") -> None:
        self.module, self.parameters, self.returns = module, list(parameters), returns
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        self._table_size = 0
        self.has_loops = False

    def text(self) -> str:
        table = [f"%table = alloca [{self._table_size} x ptr]"] * bool(self._table_size)
        return "\n".join(["entry:", *table, *self._entry, *self._lines])

    def label(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def let(self, instruction: str) -> str:
        self._count += 1
        self._lines.append(f"%v{self._count} = {instruction}")
        return f"%v{self._count}"

    def slot(self, kind: str, initial: Operand | None = None, align: int = 8) -> str:
        self._entry.append(f"%{(name := self.label())} = alloca {kind}, align {align}")
        if initial is not None:
            self.store(kind, initial, f"%{name}")
        return f"%{name}"

    def settle(self, kind: str, value: Operand, slot: str) -> None:
        """Gives a slot a constant from the start, though code that reads it is already written."""
        self._entry.append(f"store {kind} {value}, ptr {slot}")

    def table(self, pointers: Sequence[str]) -> str:
        """An array of pointers, valid until the next one is made."""
        self._table_size = max(self._table_size, len(pointers), 1)
        for place, pointer in enumerate(pointers):
            self.store("ptr", pointer, self.offset("%table", 8 * place))
        return "%table"

    def load(self, kind: str, pointer: str, align: int | None = None) -> str:
        return self.let(f"load {kind}, ptr {pointer}" + (f", align {align}" if align else ""))

    def store(self, kind: str, value: Operand, pointer: str, align: int | None = None) -> None:
        self.do(f"store {kind} {value}, ptr {pointer}" + (f", align {align}" if align else ""))

    def offset(self, pointer: str, count: Operand, kind: str = "i8") -> str:
        return (
            pointer if count == 0 else self.let(f"getelementptr {kind}, ptr {pointer}, i64 {count}")
        )

    def add(self, a: Operand, b: Operand) -> Operand:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return a if b == 0 else b if a == 0 else self.let(f"add i64 {a}, {b}")

    def subtract(self, a: Operand, b: Operand) -> str:
        return self.let(f"sub i64 {a}, {b}")

    def multiply(self, a: Operand, b: Operand) -> Operand:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        return 0 if 0 in (a, b) else a if b == 1 else self.let(f"mul i64 {a}, {b}")

    def divide(self, a: Operand, b: Operand) -> Operand:
        return a if b == 1 else self.let(f"udiv i64 {a}, {b}")

    def modulo(self, a: Operand, b: Operand) -> Operand:
        return 0 if b == 1 else self.let(f"urem i64 {a}, {b}")

    def compare(self, a: Operand, how: str, b: Operand, kind: str = "i64") -> str:
        return self.let(f"icmp {how} {kind} {a}, {b}")

    def select(self, condition: str, a: Operand, b: Operand, kind: str = "i64") -> str:
        return self.let(f"select i1 {condition}, {kind} {a}, {kind} {b}")

    def smaller(self, a: Operand, b: Operand) -> str:
        return self.call("i64", "llvm.smin.i64", f"i64 {a}", f"i64 {b}")

    def larger(self, a: Operand, b: Operand) -> str:
        return self.call("i64", "llvm.smax.i64", f"i64 {a}", f"i64 {b}")

    def linked(self, link: Link, key: Hashable = None) -> str:
        """A pointer to something outside the code. `key` names a link that cannot be hashed."""
        place, _ = self.module.links.setdefault(key or link, (len(self.module.links), link))
        return self.let(link_load(place))

    def call(self, returns: str, callee: str | Link, *arguments: str, attributes: str = "") -> Any:
        """`callee` is a link, a value, or the name of an intrinsic or a C function.
        Each argument is a type, a space and a value."""
        if isinstance(callee, Link):
            callee = self.linked(callee)
        elif callee.startswith("llvm."):
            kinds = ", ".join(map(_type_of, arguments))
            self.module.declarations[f"declare {returns} @{callee}({kinds})"] = None
            callee = "@" + callee
        elif callee[0] not in "@%":
            callee = self.linked(Link(c_library, (callee,)))
        instruction = f"call {returns} {callee}({', '.join(arguments)}) {attributes}"
        return self.do(instruction) if returns == "void" else self.let(instruction)

    def copy(self, target: str, source: str, size: Operand) -> None:
        arguments = f"ptr {target}", f"ptr {source}", f"i64 {size}", "i1 false"
        self.call("void", "llvm.memcpy.p0.p0.i64", *arguments)

    def begin(self, label: str | None = None) -> str:
        """Falls through into a new basic block."""
        label = label or self.label()
        self.do(f"br label %{label}\n{label}:")
        return label

    def branch(self, condition: str, then: str, otherwise: str, following: str) -> None:
        self.do(f"br i1 {condition}, label %{then}, label %{otherwise}\n{following}:")

    def leave(self, instruction: str) -> None:
        """A `ret` or a `br` in the middle of structured code."""
        self.do(f"{instruction}\n{self.label()}:")

    def return_if_failed(self, status: str) -> None:
        with self.when(self.compare(status, "ne", 0), rarely=True):
            self.leave(f"ret i64 {status}")

    @contextlib.contextmanager
    def when(self, condition: str, rarely: bool = False) -> Iterator[None]:
        then, after = self.label(), self.label()
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' * rarely
        self.do(f"br i1 {condition}, label %{then}, label %{after}{weights}\n{then}:")
        yield
        self.begin(after)

    @contextlib.contextmanager
    def forever(self) -> Iterator[str]:
        """Gives the label that leaves the loop."""
        head, after, self.has_loops = self.begin(), self.label(), True
        yield after
        self.do(f"br label %{head}\n{after}:")

    @contextlib.contextmanager
    def loop(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Operand]:
        is_known = isinstance(start, int) and isinstance(stop, int) and isinstance(step, int)
        if is_known and len(range(start, stop, step)) == 1:  # type: ignore[arg-type]
            yield start
            return
        self.has_loops = True
        counter, head, after = self.slot("i64", start), self.label(), self.label()
        self.branch(self.compare(start, "slt", stop), head, after, head)
        yield (index := self.load("i64", counter))
        self.store("i64", following := self.let(f"add nsw i64 {index}, {step}"), counter)
        self.branch(self.compare(following, "slt", stop), head, after, after)


def _type_of(argument: str) -> str:
    return argument[: argument.index(">") + 1] if argument[0] == "<" else argument.split(" ", 1)[0]
