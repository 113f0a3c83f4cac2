# Set 7: every feature.
features: ["*"]
