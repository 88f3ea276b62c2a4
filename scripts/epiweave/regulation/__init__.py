"""Gene regulation: motifs, links, regulatory potential and driver factors."""
