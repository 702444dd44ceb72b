"""Tables, sentences, figures and documents."""
