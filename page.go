package granary

// Page is one page of a listing or of a query's results.
type Page[T any] struct {
	// Next is the cursor of the following page, or "" if this is the last.
	// It is opaque and safe in a URL.
	Next string `json:"next"`
	// Limit is the most items that the page was asked to hold.
	Limit int `json:"limit"`
	// Content holds the items, in order.
	Content []T `json:"content"`
}
