"""Fuzzes a reader with atheris: `python test/fuzz/harness.py TARGET [CORPUS...] [FLAG...]`.

The targets are `syntax`, `saved` and `launch`; the flags are libFuzzer's. A target raises only if
tilenpu is at fault. test_seeded.py runs each on a few mutants that are always the same.
"""

import json
import math
import random
import re
import signal
import struct
import sys
import tempfile
import zlib
from contextlib import contextmanager, suppress
from pathlib import Path

TESTS = Path(__file__).parents[1]

TOKEN = re.compile(r'"[^"\n]*"|\d+|[%#!@^]?[A-Za-z_][A-Za-z_.]*|\s+|.')
NUMBERS = [0, 1, 2, 3, 7, 16, 31, 33, 255, 4096, 196600, 2**20, 2**31 - 1, 2**32, 2**61, 2**63 - 1]
WORDS = [
    *"?<>()[]{},:=-*%#\n",
    "->",
    '""',
    '"\\FF"',
    "é",
    "index",
    "f64",
    "i",
    "ui",
    "complex<f32>",
]
SHAPED = re.compile(r"(tensor|memref|vector)<((?:[\d?]+x)*)(\w+)((?:[^<>]|<[^<>]*>)*>)")
ELEMENTS = [
    "i0",
    "i1",
    "i4",
    "i8",
    "ui16",
    "si32",
    "i64",
    "i999",
    "index",
    "f16",
    "f64",
    "complex<f32>",
]
MEMREFS = [
    ("memref", f"{rest}>")
    for rest in ("", ", 3", ", #hivm.address_space<ca>", ", affine_map<(i) -> (i mod 2)>")
]
JSON_VALUES = [None, True, -1, 0, 2**64, 0.5, math.inf, "", "object", "\ud800", "a\0", [], {}, [[]]]
SIGNATURE = b"\x89TILENPU"
CANARY = 0x5A


def mutate_text(text, chance, only_numbers=False):
    """Changes a few tokens, mostly into others of their kind so that the parser gets far."""
    tokens = TOKEN.findall(text) or [" "]
    numbers = [at for at, token in enumerate(tokens) if token.isdecimal()]
    for _ in range(chance.choice([1, 1, 2, 3])):
        at, other = chance.randrange(len(tokens)), chance.randrange(len(tokens))
        match 0 if only_numbers else chance.randrange(8):
            case 0 | 1 if numbers:
                at = chance.choice(numbers)
                may_be_negative = tokens[at - 1].isspace() or tokens[at - 1] == "["
                sign = "-" * (may_be_negative and chance.random() < 0.3)
                tokens[at] = f"{sign}{chance.choice(NUMBERS)}"
            case 2 | 3:
                tokens[at] = chance.choice([t for t in tokens if t[:1] == tokens[at][:1]])
            case 4:
                tokens[at] = tokens[other]
            case 5:
                tokens[at] = chance.choice(WORDS) + tokens[at] * chance.randrange(2)
            case 6:
                tokens[at] += "".join(tokens[other : other + chance.randrange(12)])
            case _:
                count = len(tokens[at : at + chance.randrange(1, 12)])
                tokens[at : at + count] = [""] * count
    return "".join(tokens)


def mutate_type(text, chance):
    """Changes a type wherever it stands, which the parser accepts and a verifier must judge."""
    found = list(SHAPED.finditer(text))
    if not found:
        return text
    old = chance.choice(found)
    kind, sizes, element, rest = old.groups()
    sizes = sizes.split("x")[:-1]
    match chance.randrange(5):
        case 0:
            return re.sub(rf"(?<![a-w]){element}\b", chance.choice(ELEMENTS), text)
        case 1:
            element = chance.choice(ELEMENTS)
        case 2:
            kind, rest = chance.choice([("tensor", ">"), ("vector", ">"), *MEMREFS])
        case _:
            at, size = chance.randrange(len(sizes) + 1), chance.choice(["?", *NUMBERS])
            sizes[at : at + chance.randrange(3)] = [size] * chance.randrange(2)
    return text.replace(old[0], f"{kind}<{''.join(f'{size}x' for size in sizes)}{element}{rest}")


@contextmanager
def users_errors():
    """Lets through all but an error that blames the input, and can be shown."""
    from tilenpu._support.errors import Error, InternalError

    try:
        yield
    except InternalError:
        raise
    except Error as error:
        str(error).encode()


class Syntax:
    """MLIR text is refused at a line, or else prints as text that is read again."""

    def seeds(self):
        """Each function of the dialects' tests, in custom and in generic form."""
        for path in sorted(TESTS.glob("dialects/*/*.mlir")):
            text = re.sub(r"(?m)^ *//.*\n", "", path.read_text())
            aliases = "".join(re.findall(r"(?m)^[#!]\w+ = .*\n", text))
            for function in re.findall(r"(?ms)^\w+\.func [^\n]*\{$.*?^\}", text):
                yield (aliases + function).encode()
                with users_errors():
                    yield self.reprint((aliases + function).encode(), generic=True)

    def mutate(self, data, chance):
        mutate = chance.choice([mutate_text, mutate_type])
        return mutate(data.decode(errors="replace"), chance).encode()

    def run(self, data):
        from tilenpu import CompileError

        try:
            printed = self.reprint(data, generic=len(data) % 4 == 0)
        except CompileError as error:
            if error.line is None and "UTF-8" not in error.message:
                raise
            return False
        return bool(self.reprint(printed, generic=False))

    def reprint(self, data, generic):
        import tilenpu_dialects
        from tilenpu._driver.source import Source
        from tilenpu_dialects import syntax

        with tilenpu_dialects.context():
            module = Source.decode(data, "fuzzed.mlir").parse()
            return syntax.print_op(module.operation, generic, locations=not generic).encode()


class Saved:
    """A saved program is refused, or else can be shown and saved again.

    An input that starts with `{` is the index of a file. It gets a header, arrays and checksums
    that suit it, which no mutant of a whole file would have.
    """

    def seeds(self):
        import tilenpu

        fresh = tilenpu.compile(TESTS / "Inputs/double.mlir", cache=False).to_bytes()
        for data in (fresh, *map(Path.read_bytes, sorted(TESTS.glob("Inputs/*.tnpu")))):
            yield data
            start = 12 if data[8] == 1 else 20
            yield zlib.decompressobj().decompress(data[start:])

    def mutate(self, data, chance):
        try:
            index = json.loads(data)
        except ValueError:
            at = chance.randrange(len(data) + 1)
            return data[:at] + chance.randbytes(chance.randrange(3)) + data[at + 1 :]
        places = list(self.places([index]))[1:]
        if places:
            holder, key = chance.choice(places)
            match chance.randrange(5), holder[key]:
                case 0, _:
                    del holder[key]
                case 1 | 2 | 3, str(text):
                    holder[key] = mutate_text(text, chance)
                case 1 | 2, int():
                    holder[key] = chance.choice(NUMBERS)
                case _:
                    holder[key] = chance.choice(JSON_VALUES)
        return json.dumps(index).encode()

    def places(self, node):
        if isinstance(node, dict | list):
            for key in node if isinstance(node, dict) else range(len(node)):
                yield node, key
                yield from self.places(node[key])

    def seal(self, index):
        if b'"host"' not in index:
            return SIGNATURE + struct.pack("<I", 1) + zlib.compress(index)
        from tilenpu._ir.dtypes import dtype_named

        blobs = []
        with suppress(ValueError, TypeError, LookupError, OverflowError):
            fields = json.loads(index)
            for entry in fields["arrays"]:
                count = math.prod(map(int, entry[1]))
                blobs.append(bytes(min(count, 2**16) * dtype_named(entry[0]).itemsize))
                entry[2] = zlib.crc32(blobs[-1])
            index = json.dumps(fields).encode()
        packed = zlib.compress(index)
        parts = [SIGNATURE + struct.pack("<IQ", 2, len(packed)) + packed, *blobs]
        return b"".join(part + bytes(-len(part) % 64) for part in parts)

    def run(self, data):
        from tilenpu._runtime.program import Program

        with users_errors():
            program = Program.from_bytes(self.seal(data) if data.startswith(b"{") else data)
            shown = [program.target, program.report(), *map(str, program.remarks)]
            "".join([*shown, program.ir("hivm")]).encode()
            return bool(Program.from_bytes(program.to_bytes()))
        return False


class Launch:
    """Finished HIVM with wild numbers runs or is refused, and writes nothing but its arguments."""

    ELEMENTS = 4096

    def seeds(self):
        import tilenpu

        for pattern in ("Inputs/*", "sequences/*", "registers/*", "simt/*"):
            for path in sorted(TESTS.glob(f"simulator/{pattern}.mlir")):
                with users_errors():
                    yield tilenpu.compile(path, cache=False).ir("hivm").encode()

    def mutate(self, data, chance):
        text = data.decode(errors="replace")
        if chance.random() < 0.4 and (sizes := re.findall(r"(?<=[<x])\d+(?=x)", text)):
            # In every type at once, so that they still agree.
            old, new = chance.choice(sizes), chance.choice(NUMBERS)
            return re.sub(rf"(?<=[<x]){old}(?=x)", str(new), text).encode()
        if chance.random() < 0.6 and (found := list(re.finditer(r"constant -?\d+ ", text))):
            start, end = chance.choice(found).span()
            number = chance.choice(NUMBERS) * chance.choice([1, 1, -1])
            return f"{text[:start]}constant {number} {text[end:]}".encode()
        if chance.random() < 0.3:
            return mutate_type(text, chance).encode()
        return mutate_text(text, chance, only_numbers=chance.random() < 0.5).encode()

    def run(self, data):
        import numpy as np

        import tilenpu
        from tilenpu._simulator.arguments import _DTYPES

        memory = []
        with users_errors():
            program = tilenpu.load(data.decode(errors="replace") + "\n")
            args = []
            for parameter in program._executable.parameters:
                if not parameter.is_array:
                    args.append(1)
                    continue
                dtype = np.dtype(_DTYPES.get(parameter.element, ["int8"])[0])
                size = self.ELEMENTS * dtype.itemsize
                memory.append(np.full(3 * size, CANARY, np.uint8))
                # Through a buffer, so that the array's storage ends where it does.
                args.append(np.frombuffer(memory[-1].data[size : 2 * size], dtype))
            options = {"check": len(data) % 2 == 0, "timing": len(data) % 3 == 0}
            with tilenpu.device(**options), self.interrupted_after(1):
                program.launch(2, *args)
        for before, _, after in (np.split(whole, 3) for whole in memory):
            assert (before == CANARY).all()
            assert (after == CANARY).all()
        return bool(memory)

    @contextmanager
    def interrupted_after(self, seconds):
        """A mutant may loop for ever, but Ctrl-C must stop it."""
        previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        try:
            with suppress(KeyboardInterrupt):
                yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, previous)


TARGETS = {"syntax": Syntax(), "saved": Saved(), "launch": Launch()}


def main(name, *words):
    import atheris

    target = TARGETS[name]

    def mutate(data, max_size, seed):
        chance = random.Random(seed)
        if chance.random() < 0.2:
            return atheris.Mutate(data, max_size)
        return target.mutate(data, chance)[:max_size]

    with tempfile.TemporaryDirectory() as corpus:
        with atheris.instrument_imports(include=["tilenpu", "tilenpu_dialects"]):
            for number, seed in enumerate(target.seeds()):
                Path(corpus, str(number)).write_bytes(seed)
                target.run(seed)
        flags = ["-timeout=60", "-len_control=0", "-print_final_stats=1", corpus, *words]
        atheris.Setup([sys.argv[0], *flags], target.run, custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
