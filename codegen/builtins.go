package codegen

import "github.com/granary/granary/internal/router"

// builtins are the runtime's own methods, which every hosted type has.
var builtins = []router.AnyBuiltin{router.Remind}
