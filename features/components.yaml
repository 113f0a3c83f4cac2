# Set 4: principal components of all features, fitted inside each fold.
features: ["*"]
components: 15
