package look

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
	"mayfly.dev/mayfly/internal/laptop/dashboard"
)

func dashboardCommand(a *app.App) *cobra.Command {
	var port uint16
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Serve a read-only page of what bills, jobs, logs, GPU use and spend",
		Long: `Serve a read-only page on this machine's loopback address, and print its address. It runs until Ctrl-C.
The address holds a token that is new at each start. Whoever has it, on this machine, sees what you may see.`,
		Example: "  mayfly dashboard\n  mayfly dashboard --port 8080    # then, from elsewhere: ssh -L 8080:127.0.0.1:8080 HOST",
		Args:    flags.Takes(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return serveDashboard(cmd.Context(), a, port) },
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "listen on `PORT`, and not on any that is free")
	return cmd
}

func serveDashboard(ctx context.Context, a *app.App, port uint16) error {
	c, err := a.Connect(ctx)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return badinput.Errorf("%v; choose another --port, or leave it out", err)
	}
	defer listener.Close()
	page := dashboard.New(ctx, c.Deployment, c, c.Roster(dashboard.MostJobs))
	address := "http://" + listener.Addr().String() + page.Path()
	if !a.JSON {
		a.Print("%s", address)
	} else if err := a.PrintJSON(map[string]string{"url": address}); err != nil {
		return err
	}
	a.Say("Open that address in a browser. Ctrl-C stops the dashboard, and no job.")

	server := &http.Server{Handler: page, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })() // Nothing is lost with a request that only reads.
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
