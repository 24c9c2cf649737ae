"""The methods: their recipes, and the two kinds of model that follow them."""
