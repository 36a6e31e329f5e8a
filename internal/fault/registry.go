package fault

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/ident"
)

// A registry holds the errors that keep their identity across the wire. It is
// replaced whole, so that readers take no lock.
type registry struct {
	sentinels []sentinel
	types     []*errorType
}

var (
	registered  atomic.Pointer[registry]
	registering sync.Mutex
)

type sentinel struct {
	name       string
	err        error
	comparable bool
}

// is reports whether err is this very value.
func (s sentinel) is(err error) bool {
	return s.comparable && s.err == err //nolint:errorlint // compares one link of a chain
}

// An errorType carries the values of one registered type. Their causes are
// the contents of their error and []error fields, one list for each name.
type errorType struct {
	name   string
	typ    reflect.Type
	encode func(err error) (data []byte, causes map[string][]error, ok bool)
	decode func(data []byte, causes map[string][]error, site ident.Site) (err error, ok bool)
}

func init() {
	registered.Store(&registry{})
	for _, s := range []struct {
		name string
		err  error
	}{
		{"granary.ErrNotRun", ErrNotRun},
		{"granary.ErrUnknownOutcome", ErrUnknownOutcome},
		{"granary.ErrDeadlock", ErrDeadlock},
		{"granary.ErrOverloaded", ErrOverloaded},
		{"granary.ErrConflict", ErrConflict},
		{"granary.ErrPanic", ErrPanic},
		{"granary.ErrStopped", ErrStopped},
		{"context.Canceled", context.Canceled},
		{"context.DeadlineExceeded", context.DeadlineExceeded},
		{"errors.ErrUnsupported", errors.ErrUnsupported},
		{"io.EOF", io.EOF},
		{"io.ErrUnexpectedEOF", io.ErrUnexpectedEOF},
		{"io.ErrClosedPipe", io.ErrClosedPipe},
		{"io.ErrShortBuffer", io.ErrShortBuffer},
		{"io.ErrShortWrite", io.ErrShortWrite},
		{"io/fs.ErrClosed", fs.ErrClosed},
		{"io/fs.ErrExist", fs.ErrExist},
		{"io/fs.ErrInvalid", fs.ErrInvalid},
		{"io/fs.ErrNotExist", fs.ErrNotExist},
		{"io/fs.ErrPermission", fs.ErrPermission},
		{"net.ErrClosed", net.ErrClosed},
		{"os.ErrDeadlineExceeded", os.ErrDeadlineExceeded},
		{"strconv.ErrRange", strconv.ErrRange},
		{"strconv.ErrSyntax", strconv.ErrSyntax},
	} {
		RegisterValue(s.name, s.err)
		standard[s.name] = true
	}
}

// RegisterValue lets errors.Is find the sentinel err on a caller that has
// registered it under the same name. A nil err, or a name already taken, is
// ignored.
func RegisterValue(name string, err error) {
	registering.Lock()
	defer registering.Unlock()
	r := *registered.Load()
	if err != nil && r.sentinel(name) == nil {
		r.sentinels = append(slices.Clip(r.sentinels), sentinel{name, err, reflect.ValueOf(err).Comparable()})
		registered.Store(&r)
	}
}

// RegisterType lets errors.As find errors of type E, a value or a pointer, on
// a caller that has registered it under the same name. Fields that cannot be
// carried arrive as zero. Any other type that cannot be carried is ignored: its
// errors deliver their text and what they wrap. T and *T may share a name.
func RegisterType[E error](name string) {
	plan, fields, err := codec.ForError[E]()
	if err != nil {
		return
	}
	t := &errorType{name: typeName[E](name), typ: reflect.TypeFor[E]()}
	// start returns the address of the struct in *e, or nil for a nil pointer.
	start := func(e *E) unsafe.Pointer {
		if t.typ.Kind() == reflect.Pointer {
			return *(*unsafe.Pointer)(unsafe.Pointer(e))
		}
		return unsafe.Pointer(e)
	}
	t.encode = func(link error) ([]byte, map[string][]error, bool) {
		e := link.(E) //nolint:errorlint // one link of a chain
		data, err := plan.Append(nil, &e)
		if err != nil || start(&e) == nil {
			return nil, nil, false
		}
		return data, loadCauses(start(&e), fields), true
	}
	t.decode = func(data []byte, causes map[string][]error, site ident.Site) (error, bool) {
		var e E
		if ok := plan.Decode(data, &e, site) == nil && start(&e) != nil; !ok {
			return nil, false
		}
		storeCauses(start(&e), fields, causes)
		return e, usable(e)
	}

	registering.Lock()
	defer registering.Unlock()
	if r := *registered.Load(); r.errorType(t.name) == nil {
		r.types = append(slices.Clip(r.types), t)
		registered.Store(&r)
	}
}

// CheckValue says why [RegisterValue] ignored err, if it did.
func CheckValue(name string, err error) error {
	switch held := registered.Load().sentinel(name); {
	case name == "" || err == nil:
		return errors.New("the name is empty, or the error is nil")
	case reflect.TypeOf(held) != reflect.TypeOf(err), reflect.ValueOf(err).Comparable() && held != err: //nolint:errorlint // this very value
		return fmt.Errorf("the name belongs to another error, %q", held.Error())
	}
	return nil
}

// CheckType says why [RegisterType] ignored E, if it did.
func CheckType[E error](name string) error {
	if _, _, err := codec.ForError[E](); err != nil {
		return err
	}
	if held := registered.Load().errorType(typeName[E](name)); held.typ != reflect.TypeFor[E]() {
		return fmt.Errorf("the name belongs to another type, %v", held.typ)
	}
	return nil
}

func typeName[E error](name string) string {
	if reflect.TypeFor[E]().Kind() == reflect.Pointer {
		return "*" + name
	}
	return name
}

// usable reports whether the methods of a copy work without the fields it lost.
func usable(err error) bool {
	defer ignorePanic()
	_ = err.Error()
	if e, ok := err.(interface{ Is(error) bool }); ok {
		e.Is(errors.ErrUnsupported)
	}
	if e, ok := err.(interface{ As(any) bool }); ok {
		e.As(new(*delivered))
	}
	wrapped(err)
	return true
}

func loadCauses(p unsafe.Pointer, fields []reflect.StructField) map[string][]error {
	causes := map[string][]error{}
	for _, f := range fields {
		if p := unsafe.Add(p, f.Offset); f.Type.Kind() == reflect.Slice {
			causes[f.Name] = *(*[]error)(p)
		} else {
			causes[f.Name] = []error{*(*error)(p)}
		}
	}
	return causes
}

func storeCauses(p unsafe.Pointer, fields []reflect.StructField, causes map[string][]error) {
	for _, f := range fields {
		if p, list := unsafe.Add(p, f.Offset), causes[f.Name]; f.Type.Kind() == reflect.Slice {
			*(*[]error)(p) = list
		} else if len(list) > 0 {
			*(*error)(p) = list[0]
		}
	}
}

func (r *registry) sentinel(name string) error {
	for _, s := range r.sentinels {
		if s.name == name {
			return s.err
		}
	}
	return nil
}

func (r *registry) errorType(name string) *errorType {
	for _, t := range r.types {
		if t.name == name {
			return t
		}
	}
	return nil
}
