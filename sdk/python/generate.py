"""Writes the protocol's messages as Python, from the `.proto` files. With `--check`, only compares.

It needs `grpcio-tools`, in the version that `.ci/run` pins.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

HERE = Path(__file__).resolve().parent
SPOKEN = ["Task", "Report", "Ruling", "Recall"]
HEADER = "# Written by generate.py.\n# ruff: noqa\n# fmt: off\n# mypy: ignore-errors\n"


def protoc(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *arguments], check=True)


def spoken_by_workers(files: FileDescriptorSet) -> FileDescriptorProto:
    """One file without the journal's messages, which change more often and which no worker sees."""
    messages = {message.name: message for file in files.file for message in file.message_type}
    needed = list(SPOKEN)
    for name in needed:
        fields = messages[name].field if name in messages else []
        needed.extend({field.type_name.rpartition(".")[2] for field in fields} - set(needed))
    return FileDescriptorProto(
        name="muster/_wire.proto",
        package="muster.v1",
        syntax="proto3",
        message_type=[message for name, message in messages.items() if name in needed],
        enum_type=[enum for file in files.file for enum in file.enum_type if enum.name in needed],
    )


def generate(folder: Path) -> dict[Path, str]:
    descriptors, protos = folder / "descriptors", HERE.parents[1] / "proto"
    protoc(f"-I{protos}", "--include_imports", f"--descriptor_set_out={descriptors}", "muster/v1/tasks.proto")
    wire = spoken_by_workers(FileDescriptorSet.FromString(descriptors.read_bytes()))
    descriptors.write_bytes(FileDescriptorSet(file=[wire]).SerializeToString())
    protoc(f"--descriptor_set_in={descriptors}", f"--python_out={folder}", f"--pyi_out={folder}", wire.name)
    return {HERE / "src/muster" / file.name: HEADER + file.read_text() for file in (folder / "muster").iterdir()}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for path, text in generate(Path(folder)).items():
            if sys.argv[1:] != ["--check"]:
                path.write_text(text)
            elif path.read_text() != text:
                sys.exit(f"{path} does not match the .proto files: run {sys.executable} {__file__}")


if __name__ == "__main__":
    main()
