from chestxai_jax.cli.main import main

main()
