"""From users' stored records to logits: histories, the head, retrieval and the reranker."""
