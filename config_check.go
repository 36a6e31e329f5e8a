package granary

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/internal/silo"
	"github.com/granary/granary/store"
)

func isNilPointer(x any) bool {
	v := reflect.ValueOf(x)
	return v.Kind() == reflect.Pointer && v.IsNil()
}

func checkStore(s store.Store) error {
	if s == nil || isNilPointer(s) {
		return errors.New("a store is required, such as one from sqlite.Open or memory.New")
	}
	return nil
}

func checkListen(listen string) error {
	if _, _, err := net.SplitHostPort(listen); err != nil {
		return fmt.Errorf(`%w; write host:port, such as ":4100"`, err)
	}
	return nil
}

func checkAdvertise(advertise string) error {
	if advertise == "" {
		return nil
	}
	host, port := silo.SplitAdvertise(advertise)
	if _, err := strconv.ParseUint(cmp.Or(port, "0"), 10, 16); err != nil || strings.ContainsAny(host, "/# ") || len(host) > 255 {
		return fmt.Errorf("%s is not a host or host:port", ident.Printable(advertise))
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("%s is a wildcard; name the address at which other silos reach this one", advertise)
	}
	return nil
}

func checkLabels(labels map[string]string) error {
	const most, longest = 64, 256
	if len(labels) > most {
		return fmt.Errorf("there are %d; the limit is %d", len(labels), most)
	}
	for name, value := range labels {
		if len(name) > longest || len(value) > longest {
			return fmt.Errorf("the name or value of %s is over the limit of %d bytes", ident.Printable(name), longest)
		}
	}
	return nil
}

func hasLabels(labels, required map[string]string) bool {
	for name, want := range required {
		if value, ok := labels[name]; !ok || value != want {
			return false
		}
	}
	return true
}

func checkPositive[N int | time.Duration](n N) error {
	if n <= 0 {
		return fmt.Errorf("%v is not positive", n)
	}
	return nil
}

func hostings(grains []GrainType) ([]*router.Hosting, error) {
	var all []*router.Hosting
	var mistakes []error
	seen := map[string]bool{}
	for i, grain := range grains {
		if grain == nil {
			mistakes = append(mistakes, fmt.Errorf("item %d is nil", i))
			continue
		}
		h := router.HostingOf(grain)
		if seen[grain.Name()] {
			mistakes = append(mistakes, fmt.Errorf("two types are named %s; host it once, or give one another name with //granary:grain name=…", grain.Name()))
		}
		if err := h.Check(); err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s: %w", grain.Name(), err))
		}
		seen[grain.Name()], all = true, append(all, h)
	}
	return all, errors.Join(mistakes...)
}
