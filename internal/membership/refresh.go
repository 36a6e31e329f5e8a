package membership

import "context"

// Refresh reads the store, and returns a view that holds every silo whose Join
// had returned before the call. It returns [ErrLeaseEnded] once this life is over,
// since its view then stands still, and a silo missing from it may be alive.
func (n *Node) Refresh(ctx context.Context) (*View, error) {
	if err := n.catchUp(ctx); err != nil {
		return nil, err
	}
	if n.life.Err() != nil {
		return nil, ErrLeaseEnded
	}
	return n.View(), nil
}
