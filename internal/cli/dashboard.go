package cli

import "github.com/spf13/cobra"

// dashboardCommands holds the command that serves the dashboard.
func (a *app) dashboardCommands() []*cobra.Command { return nil }
