package transport

import "fmt"

// readAll reads frames, and needs the read turn. It returns true if that is to be
// given up for now, and false if there will be nothing more to read.
func (c *Conn) readAll() bool {
	t := &c.turn
	var f frame
	for first := true; !c.heard.end && !t.pause; {
		ok, err := t.main.next(&f)
		t.alone = false
		switch {
		case err != nil:
		case !ok:
			first, err = true, t.main.fill(c.stream)
		case f.kind == kindPiece:
			err = c.onPiece(t.bulk, f.Body)
		default:
			if first && f.kind != kindView {
				first = false
				c.quiet.Store(t.main.buffered() == 0)
				// Where no write is direct, a goroutine is woken for each frame anyway.
				t.alone = t.main.buffered() == 0 && c.link.try != nil
			}
			err = c.onFrame(&f)
		}
		if err != nil {
			if c.wasInterrupted(err) {
				return true
			}
			c.broke(err)
			return false
		}
	}
	return !c.heard.end
}

func (c *Conn) onPiece(bulk *decoder, piece []byte) error {
	bulk.add(piece)
	defer bulk.shrink()
	for {
		var f frame
		if ok, err := bulk.next(&f); !ok {
			return err
		}
		if err := c.onFrame(&f); err != nil {
			return err
		}
	}
}

func (c *Conn) onFrame(f *frame) error {
	switch f.kind {
	case kindRequest:
		c.onRequest(f)
	case kindReply, kindRefused, kindFailed:
		c.onReply(f)
	case kindCancel:
		c.onCancel(f.id)
	case kindView:
		c.node.cfg.SawView(f.id)
	case kindAlive:
		c.silence.Store(0)
	case kindClosing, kindSettled, kindEnd:
		return c.onClosingStep(f.kind)
	default:
		return fmt.Errorf("%w: kind %d is out of place", errMalformed, f.kind)
	}
	return nil
}
