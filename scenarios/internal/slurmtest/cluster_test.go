//go:build linux

package slurmtest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/testenv"
)

const slurmConf = `ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller}
SlurmdPort={node}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={dir}/munge.sock
StateSaveLocation={dir}/state
SlurmdSpoolDir={dir}/spool
SlurmctldPidFile={dir}/slurmctld.pid
SlurmdPidFile={dir}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=4
PartitionName=main Nodes=ALL Default=YES State=UP
`

// startCluster runs a one-node Slurm on loopback until the test ends, and points Slurm's commands
// at it, and so at no real cluster.
func startCluster(t *testing.T) {
	t.Helper()
	for _, program := range []string{"munged", "slurmctld", "slurmd", "sbatch", "scancel", "sinfo", "bash"} {
		testenv.Program(t, program)
	}
	if os.Geteuid() != 0 {
		testenv.Missing(t, "needs root, to run Slurm's daemons")
	}
	// munged wants everyone to be able to reach its socket, which t.TempDir does not allow.
	dir, err := os.MkdirTemp("", "slurm-") //nolint:usetesting // see above
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	require.NoError(t, os.Chmod(dir, 0o755))
	in := func(name string) string { return filepath.Join(dir, name) }

	host, err := os.Hostname()
	require.NoError(t, err)
	host, _, _ = strings.Cut(host, ".")
	ports := freePorts(t, 2)
	conf := strings.NewReplacer("{host}", host, "{dir}", dir, "{controller}", ports[0], "{node}", ports[1]).Replace(slurmConf)
	require.NoError(t, os.WriteFile(in("slurm.conf"), []byte(conf), 0o644))
	require.NoError(t, os.WriteFile(in("munge.key"), []byte(rand.Text()+rand.Text()), 0o600))
	require.NoError(t, os.Mkdir(in("state"), 0o755))
	require.NoError(t, os.Mkdir(in("spool"), 0o755))
	t.Setenv("SLURM_CONF", in("slurm.conf"))

	daemon(t, dir, "munged", "-F", "--key-file="+in("munge.key"), "--socket="+in("munge.sock"),
		"--pid-file="+in("munged.pid"), "--seed-file="+in("munge.seed"))
	await(t, "munged's socket", func() bool { return exists(in("munge.sock")) })
	daemon(t, dir, "slurmctld", "-D")
	daemon(t, dir, "slurmd", "-D")
	await(t, "an idle node", func() bool {
		state, _ := exec.Command("sinfo", "-h", "-o", "%t").Output()
		return strings.TrimSpace(string(state)) == "idle"
	})
	t.Cleanup(func() { _ = exec.Command("scancel", "--partition=main").Run() })
}

func freePorts(t *testing.T, count int) (ports []string) {
	t.Helper()
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close()
		ports = append(ports, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

func daemon(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	log, err := os.Create(filepath.Join(dir, program+".log"))
	require.NoError(t, err)
	defer log.Close()
	ctx, stop := context.WithCancel(context.Background())
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Stdout, command.Stderr = dir, log, log
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = 10 * time.Second
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	t.Cleanup(func() {
		stop()
		_ = command.Wait()
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s:\n%s", program, text)
		}
	})
	require.NoError(t, command.Start())
}

func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	require.Eventually(t, happened, 3*time.Minute, 100*time.Millisecond, "waiting for %s", what)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
