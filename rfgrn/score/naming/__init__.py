"""From detected boxes to labels: loading the model, scoring windows and pooling them."""
