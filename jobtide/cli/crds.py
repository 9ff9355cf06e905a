import click


@click.command()
def crds() -> None:
    """Print the CustomResourceDefinitions, for `kubectl apply -f -`."""
    import yaml

    from jobtide.pipeline.specs.crd import crds as definitions

    click.echo(yaml.safe_dump_all(definitions(), sort_keys=False, explicit_start=True), nl=False)
