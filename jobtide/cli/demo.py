import click


@click.command()
def demo() -> None:
    """Run the engine on a simulated broker and cluster. Needs nothing else."""
    from jobtide.demo import run_demo

    run_demo()
