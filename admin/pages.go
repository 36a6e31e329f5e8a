package admin

import (
	"cmp"
	"embed"
	"net/http"
	"path"
	"strings"
)

//go:embed ui
var files embed.FS

// Browsers run a module only if its type is right, and the system's own table of
// types, which package mime consults, is often wrong about ".js" on Windows.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// pages serves the files of ui. They refer to each other by relative paths, so
// they work under any prefix.
func pages() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		name := cmp.Or(strings.TrimPrefix(r.URL.Path, "/"), "index.html")
		content, err := files.ReadFile("ui/" + name)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
		_, _ = w.Write(content) // it fails only if the browser has left
	})
	return mux
}
