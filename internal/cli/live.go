package cli

import "github.com/spf13/cobra"

// liveCommands are those that ask the silos.
func (a *app) liveCommands() []*cobra.Command { return nil }
