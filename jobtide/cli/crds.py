import click


@click.command()
def crds() -> None:
    """Print the CustomResourceDefinitions, for `kubectl apply -f -`."""
    import yaml

    from jobtide.connectors.trigger_types import TRIGGER_TYPES
    from jobtide.pipeline.specs.crd import crds as definitions

    click.echo(yaml.safe_dump_all(definitions(TRIGGER_TYPES), sort_keys=False, explicit_start=True), nl=False)
