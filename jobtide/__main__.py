from jobtide.cli import main

main()
