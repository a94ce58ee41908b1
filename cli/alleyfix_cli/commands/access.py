"""secure and token."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from alleyfix.access.keys import Secrets

FolderOption = Annotated[Path, typer.Option("--secrets", metavar="DIR", envvar="ALLEYFIX_SECRETS")]
NameArgument = Annotated[str, typer.Argument(help="Whose it is. It appears in the log.")]
FIRST_ROLES = ("handset", "responder", "dispatcher", "surveyor", "monitor")
token = typer.Typer(help="Add, list and revoke tokens. A running server follows at once.", no_args_is_help=True)


def _save_link(link: str, name: str, folder: Path) -> Path:
    import io

    import segno

    from alleyfix.access.keys import write_private

    segno.make(link, error="L").save(picture := io.BytesIO(), kind="png", scale=6)
    write_private(folder / f"{name}.png", picture.getvalue())
    write_private(folder / f"{name}.link", f"{link}\n".encode())
    return folder / f"{name}.link"


def _new_link(secrets: "Secrets", name: str, role: str, phones: int = 1, address: str = "") -> str:
    from alleyfix.access.tokens import Role

    server = secrets.server(address or secrets.address)
    return secrets.server(str(server), secrets.tokens.add(name, Role(role), phones)).link


def secure(
    address: Annotated[str, typer.Argument(metavar="HOST:PORT", help="Where phones will reach the server.")],
    folder: FolderOption = Path("secrets"),
    tokens: Annotated[bool, typer.Option(help="Also make a first token for each role.")] = True,
) -> None:
    """Create a certificate and tokens, which a server needs to listen beyond loopback."""
    from alleyfix.access.keys import Secrets
    from alleyfix.access.links import split_address

    secrets = Secrets.create(folder, address)
    print(f"Created {folder}. Keep it private.")
    for role in FIRST_ROLES * tokens:
        print(f"  {role:<11}{_save_link(_new_link(secrets, role, role), role, folder / 'links')}")
    if tokens:
        print("Each link has its QR code beside it. Give every further phone a token of its own: alleyfix token add")
    print(
        f"Serve with: alleyfix serve MAP --secrets {folder} --listen 0.0.0.0:{split_address(address.split(',')[0])[1]}"
    )


@token.command()
def add(
    name: NameArgument,
    role: Annotated[Literal["handset", "responder", "dispatcher", "surveyor", "monitor"], typer.Option()] = "handset",
    phones: Annotated[int, typer.Option(help="Allow it so many phones' streams and rates.")] = 1,
    address: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For the link, if it differs.", show_default=False)
    ] = "",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write NAME.link and NAME.png, and print neither.")
    ] = None,
    folder: FolderOption = Path("secrets"),
) -> None:
    """Make a token, and show its join link and QR code. They cannot be shown again."""
    import sys

    import segno

    from alleyfix.access.keys import Secrets

    if out:
        out.mkdir(parents=True, exist_ok=True)
    link = _new_link(Secrets(folder), name, role, phones, address)
    if not out and sys.stdout.isatty():
        segno.make(link, error="L").terminal(compact=True)
    print(f"Wrote {_save_link(link, name, out)}, and its QR code beside it" if out else link)


@token.command("list")
def show(folder: FolderOption = Path("secrets")) -> None:
    """List the tokens that are valid."""
    from alleyfix.access.keys import Secrets

    for each in Secrets(folder).tokens.all():
        print(f"{each.role:<11}{each.name}" + (f" ({each.phones} phones)" if each.phones > 1 else ""))


@token.command()
def revoke(name: NameArgument, folder: FolderOption = Path("secrets")) -> None:
    """Refuse a token from now on, and end its streams."""
    from alleyfix.access.keys import Secrets

    Secrets(folder).tokens.revoke(name)
    print(f"Revoked {name}")
