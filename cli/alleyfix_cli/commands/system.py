"""models and doctor."""

from pathlib import Path
from typing import Annotated

import typer

from alleyfix_cli.options import RedisOption


def models() -> None:
    """List the encoders and the local features, with their licence and source."""
    from alleyfix.features.models import DEFAULT_FEATURES, FEATURE_MODELS
    from alleyfix_services.encoder.models import DEFAULT_ENCODER, MODELS
    from alleyfix_services.encoder.weights import official_file

    print("Encoders, for --encoder:")
    for spec in MODELS.values():
        fetched = "downloads at first use" if spec.download_url else "download it yourself, and pass --weights"
        state = "downloaded" if official_file(spec).exists() else fetched
        print(f"{spec.name}{' (the default)' * (spec.name == DEFAULT_ENCODER)}\n  {spec.summary}")
        if spec.url:
            print(f"  {spec.size_mb} MB, {spec.licence}, {state}\n  {spec.url}")
    print("\nLocal features, for --features:")
    for model in FEATURE_MODELS.values():
        print(f"{model.name}{' (the default)' * (model == DEFAULT_FEATURES)}\n  {model.summary}")
        if model.url:
            print(f"  {model.licence}, downloads at first use\n  {model.url}")


def doctor(
    maps: Annotated[list[Path] | None, typer.Argument(metavar="[MAP...]", help="Verify these maps' checksums.")] = None,
    server: Annotated[str, typer.Option(metavar="HOST:PORT", help="Ask for its health.", show_default=False)] = "",
    redis: RedisOption = "",
) -> None:
    """Check this installation, and any map, server or Redis named."""
    from alleyfix.errors import AlleyfixError
    from alleyfix_cli.checks import checks_for

    failed = False
    for name, check in checks_for(maps or [], server, redis):
        try:
            print(f"ok    {name}: {check()}")
        except (AlleyfixError, OSError, ImportError) as error:
            print(f"FAIL  {name}: {error}")
            failed = True
    raise typer.Exit(int(failed))
