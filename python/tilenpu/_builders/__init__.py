"""Builders that several passes share: buffers and views, addresses, masks and carried values."""
