package catalog

import (
	"context"
	"fmt"
	"reflect"

	"github.com/granary/granary/internal/reminder"
)

type activator interface {
	OnActivate(context.Context) error
}

type deactivator interface {
	OnDeactivate(context.Context, Reason) error
}

type reminded interface {
	OnReminder(context.Context, reminder.Tick) error
}

const onReminderSignature = "OnReminder(ctx context.Context, tick granary.Tick) error"

var onActivate, onDeactivate = "OnActivate", "OnDeactivate"

// checkHooks refuses an object with a hook that would silently never be called.
// It remembers the last type that passed, as a constructor seldom has two.
func (t *Table) checkHooks(object any) error {
	own := reflect.TypeOf(object)
	if passed := t.hooksChecked.Load(); passed != nil && *passed == own {
		return nil
	}
	widest := own
	if own.Kind() != reflect.Pointer {
		widest = reflect.PointerTo(own)
	}
	// Constant names let the linker go on dropping other methods.
	_, namesActivate := widest.MethodByName("OnActivate")
	_, namesDeactivate := widest.MethodByName("OnDeactivate")
	_, namesReminder := widest.MethodByName("OnReminder")
	for _, hook := range []struct {
		named     bool
		wanted    reflect.Type
		signature string
	}{
		{namesActivate, reflect.TypeFor[activator](), "OnActivate(ctx context.Context) error"},
		{namesDeactivate, reflect.TypeFor[deactivator](), "OnDeactivate(ctx context.Context, reason granary.Reason) error"},
		{namesReminder, reflect.TypeFor[reminded](), onReminderSignature},
	} {
		switch {
		case !hook.named || own.Implements(hook.wanted):
		case widest.Implements(hook.wanted):
			return fmt.Errorf("%s has a pointer receiver, so the constructor must return a %v", hook.signature, widest)
		default:
			return fmt.Errorf("a hook of %v has the wrong signature; write %s", own, hook.signature)
		}
	}
	passed := own
	t.hooksChecked.Store(&passed)
	return nil
}
