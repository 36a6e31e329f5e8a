package membership

import "context"

// Refresh reads the store, and returns a view that holds every silo whose Join
// had returned before the call.
func (n *Node) Refresh(ctx context.Context) (*View, error) {
	if err := n.catchUp(ctx); err != nil {
		return nil, err
	}
	return n.View(), nil
}
