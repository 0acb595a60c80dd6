"""The OpenAPI document. Only a request for it imports these modules."""
