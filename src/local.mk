# What both programs use.
libcommon_a_SOURCES = \
	src/lib/admin/admin_server.c src/lib/admin/admin_server.h \
	src/lib/admin/http.c src/lib/admin/http.h \
	src/lib/base/address.c src/lib/base/address.h \
	src/lib/base/allocation.c src/lib/base/allocation.h \
	src/lib/base/bytes.h \
	src/lib/base/cgroup.c src/lib/base/cgroup.h \
	src/lib/base/clock.c src/lib/base/clock.h \
	src/lib/base/descriptors.c src/lib/base/descriptors.h \
	src/lib/base/error.c src/lib/base/error.h \
	src/lib/base/fields.c src/lib/base/fields.h \
	src/lib/base/flags.c src/lib/base/flags.h \
	src/lib/base/list.h \
	src/lib/base/log.c src/lib/base/log.h \
	src/lib/base/log_queue.c src/lib/base/log_queue.h \
	src/lib/base/macros.h \
	src/lib/base/networks.c src/lib/base/networks.h \
	src/lib/base/ports.c src/lib/base/ports.h \
	src/lib/base/random.c src/lib/base/random.h \
	src/lib/base/socket.c src/lib/base/socket.h \
	src/lib/base/text.c src/lib/base/text.h \
	src/lib/base/thread.c src/lib/base/thread.h \
	src/lib/base/train.c src/lib/base/train.h \
	src/lib/loop/chooser.c src/lib/loop/chooser.h \
	src/lib/loop/inbox.c src/lib/loop/inbox.h \
	src/lib/loop/loop.c src/lib/loop/loop.h \
	src/lib/loop/polling.c src/lib/loop/polling.h \
	src/lib/loop/ring.c src/lib/loop/ring.h \
	src/lib/loop/timers.c src/lib/loop/timers.h \
	src/lib/loop/turn.h \
	src/lib/proto/greeting.c src/lib/proto/greeting.h \
	src/lib/proto/http_request.c src/lib/proto/http_request.h \
	src/lib/proto/proxy_header.c src/lib/proto/proxy_header.h \
	src/lib/tls/algorithms.c src/lib/tls/algorithms.h \
	src/lib/tls/builder.h \
	src/lib/tls/client_auth.c src/lib/tls/client_auth.h \
	src/lib/tls/context.c src/lib/tls/context.h \
	src/lib/tls/diagnosis.c src/lib/tls/diagnosis.h \
	src/lib/tls/dtls.c src/lib/tls/dtls.h \
	src/lib/tls/error.c src/lib/tls/error.h \
	src/lib/tls/evidence.c src/lib/tls/evidence.h \
	src/lib/tls/facts.c src/lib/tls/facts.h \
	src/lib/tls/files/authorities.c src/lib/tls/files/authorities.h \
	src/lib/tls/files/bundle.c src/lib/tls/files/bundle.h \
	src/lib/tls/files/chain.c src/lib/tls/files/chain.h \
	src/lib/tls/files/file.c src/lib/tls/files/file.h \
	src/lib/tls/files/psk_table.c src/lib/tls/files/psk_table.h \
	src/lib/tls/issuing/authority.c src/lib/tls/issuing/authority.h \
	src/lib/tls/issuing/faults.c src/lib/tls/issuing/faults.h \
	src/lib/tls/issuing/identity.c src/lib/tls/issuing/identity.h \
	src/lib/tls/issuing/keyring.c src/lib/tls/issuing/keyring.h \
	src/lib/tls/issuing/names.c src/lib/tls/issuing/names.h \
	src/lib/tls/issuing/server_files.c src/lib/tls/issuing/server_files.h \
	src/lib/tls/key_log.c src/lib/tls/key_log.h \
	src/lib/tls/options.h \
	src/lib/tls/psk.c src/lib/tls/psk.h \
	src/lib/tls/session.c src/lib/tls/session.h \
	src/lib/tls/trial.c src/lib/tls/trial.h \
	src/lib/tls/trust.c src/lib/tls/trust.h

# Each program but for its main, so that the unit tests can link it.
libechod_a_SOURCES = \
	src/echod/admin/admin.c src/echod/admin/admin.h \
	src/echod/admin/control.c src/echod/admin/control.h \
	src/echod/admin/fault_request.c src/echod/admin/fault_request.h \
	src/echod/admin/injection.c src/echod/admin/injection.h \
	src/echod/admin/metrics.c src/echod/admin/metrics.h \
	src/echod/admin/status.c src/echod/admin/status.h \
	src/echod/cli/check.c src/echod/cli/check.h \
	src/echod/cli/control_client.c src/echod/cli/control_client.h \
	src/echod/cli/issue.c src/echod/cli/issue.h \
	src/echod/cli/options.c src/echod/cli/options.h \
	src/echod/client/admission.c src/echod/client/admission.h \
	src/echod/client/client.c src/echod/client/client.h \
	src/echod/client/client_list.c src/echod/client/client_list.h \
	src/echod/client/greeting_facts.c src/echod/client/greeting_facts.h \
	src/echod/client/handshake_log.c src/echod/client/handshake_log.h \
	src/echod/client/memory.c src/echod/client/memory.h \
	src/echod/client/server.c src/echod/client/server.h \
	src/echod/datagram/context.h \
	src/echod/datagram/dtls/records.c src/echod/datagram/dtls/records.h \
	src/echod/datagram/dtls/sessions.c src/echod/datagram/dtls/sessions.h \
	src/echod/datagram/engine.c src/echod/datagram/engine.h \
	src/echod/datagram/faults.c src/echod/datagram/faults.h \
	src/echod/datagram/guard.c src/echod/datagram/guard.h \
	src/echod/datagram/message.c src/echod/datagram/message.h \
	src/echod/datagram/peers.c src/echod/datagram/peers.h \
	src/echod/datagram/rate_table.c src/echod/datagram/rate_table.h \
	src/echod/datagram/reply.c src/echod/datagram/reply.h \
	src/echod/handover/bundle.c src/echod/handover/bundle.h \
	src/echod/handover/leave.c src/echod/handover/leave.h \
	src/echod/handover/record.c src/echod/handover/record.h \
	src/echod/handover/store.c src/echod/handover/store.h \
	src/echod/handover/take.c src/echod/handover/take.h \
	src/echod/listener/binder.c src/echod/listener/binder.h \
	src/echod/listener/counters.c src/echod/listener/counters.h \
	src/echod/listener/listen_socket.c src/echod/listener/listen_socket.h \
	src/echod/listener/listener.c src/echod/listener/listener.h \
	src/echod/listener/listener_set.c src/echod/listener/listener_set.h \
	src/echod/process/configure.c src/echod/process/configure.h \
	src/echod/process/daemon.c src/echod/process/daemon.h \
	src/echod/process/events.c src/echod/process/events.h \
	src/echod/process/reload.c src/echod/process/reload.h \
	src/echod/process/signals.c src/echod/process/signals.h \
	src/echod/process/state.h \
	src/echod/process/stop.c src/echod/process/stop.h \
	src/echod/process/systemd.c src/echod/process/systemd.h \
	src/echod/service/chargen.c \
	src/echod/service/daytime.c \
	src/echod/service/discard.c \
	src/echod/service/echo.c \
	src/echod/service/service.h \
	src/echod/service/services.c src/echod/service/services.h \
	src/echod/settings/document.c src/echod/settings/document.h \
	src/echod/settings/fault_patch.c src/echod/settings/fault_patch.h \
	src/echod/settings/key.h \
	src/echod/settings/keys.c src/echod/settings/keys.h \
	src/echod/settings/kinds.h \
	src/echod/settings/kinds_list.c \
	src/echod/settings/kinds_scalar.c \
	src/echod/settings/load.c src/echod/settings/load.h \
	src/echod/settings/print.c src/echod/settings/print.h \
	src/echod/settings/rules.c src/echod/settings/rules.h \
	src/echod/settings/settings.c src/echod/settings/settings.h \
	src/echod/settings/syntax.c src/echod/settings/syntax.h \
	src/echod/stream/closing.c src/echod/stream/closing.h \
	src/echod/stream/connection.c src/echod/stream/connection.h \
	src/echod/stream/context.h \
	src/echod/stream/events.c src/echod/stream/events.h \
	src/echod/stream/faults/filter.c src/echod/stream/faults/filter.h \
	src/echod/stream/faults/prefix.c src/echod/stream/faults/prefix.h \
	src/echod/stream/faults/queue.c src/echod/stream/faults/queue.h \
	src/echod/stream/input.c src/echod/stream/input.h \
	src/echod/stream/opening.c src/echod/stream/opening.h \
	src/echod/stream/output.c src/echod/stream/output.h \
	src/echod/stream/restart.c src/echod/stream/restart.h \
	src/echod/stream/scheduler.c src/echod/stream/scheduler.h \
	src/echod/stream/serving.c src/echod/stream/serving.h \
	src/echod/stream/splice.c src/echod/stream/splice.h \
	src/echod/stream/steps/greeting.c \
	src/echod/stream/steps/handshake.c \
	src/echod/stream/steps/proxy.c \
	src/echod/stream/steps/step.h \
	src/echod/stream/streams.c src/echod/stream/streams.h \
	src/echod/stream/transport.c src/echod/stream/transport.h \
	src/echod/threads/boss.c src/echod/threads/boss.h \
	src/echod/threads/dispatch.c src/echod/threads/dispatch.h \
	src/echod/threads/worker.c src/echod/threads/worker.h

libprobe_a_SOURCES = \
	src/echoprobe/cli/command_line.c src/echoprobe/cli/command_line.h \
	src/echoprobe/cli/endpoint.c src/echoprobe/cli/endpoint.h \
	src/echoprobe/cli/expectations.c src/echoprobe/cli/expectations.h \
	src/echoprobe/cli/flags.c src/echoprobe/cli/flags.h \
	src/echoprobe/cli/help.c src/echoprobe/cli/help.h \
	src/echoprobe/commands/check/check.c \
	src/echoprobe/commands/check/checker.c src/echoprobe/commands/check/checker.h \
	src/echoprobe/commands/check/content.c \
	src/echoprobe/commands/check/cross_talk.c \
	src/echoprobe/commands/check/datagrams.c \
	src/echoprobe/commands/check/flow.c \
	src/echoprobe/commands/check/half_close.c \
	src/echoprobe/commands/check/measure.c \
	src/echoprobe/commands/check/opening.c \
	src/echoprobe/commands/check/small_delay.c \
	src/echoprobe/commands/check/tests.h \
	src/echoprobe/commands/check/transfer.c src/echoprobe/commands/check/transfer.h \
	src/echoprobe/commands/command.h \
	src/echoprobe/commands/commands.c src/echoprobe/commands/commands.h \
	src/echoprobe/commands/idle/idle.c \
	src/echoprobe/commands/idle/round.c src/echoprobe/commands/idle/round.h \
	src/echoprobe/commands/load/load.c \
	src/echoprobe/commands/load/side_ping.c src/echoprobe/commands/load/side_ping.h \
	src/echoprobe/commands/mtu.c \
	src/echoprobe/commands/ping.c \
	src/echoprobe/commands/ports.c \
	src/echoprobe/commands/spread.c \
	src/echoprobe/commands/watch/backends.c src/echoprobe/commands/watch/backends.h \
	src/echoprobe/commands/watch/metrics.c src/echoprobe/commands/watch/metrics.h \
	src/echoprobe/commands/watch/outages.c src/echoprobe/commands/watch/outages.h \
	src/echoprobe/commands/watch/watch.c \
	src/echoprobe/engine/batch.c src/echoprobe/engine/batch.h \
	src/echoprobe/engine/blocking.c src/echoprobe/engine/blocking.h \
	src/echoprobe/engine/exchange.c \
	src/echoprobe/engine/one_way.c src/echoprobe/engine/one_way.h \
	src/echoprobe/engine/pending.c src/echoprobe/engine/pending.h \
	src/echoprobe/engine/run.c src/echoprobe/engine/run.h \
	src/echoprobe/engine/session.c src/echoprobe/engine/session.h \
	src/echoprobe/engine/size_trial.c src/echoprobe/engine/size_trial.h \
	src/echoprobe/engine/traffic.c src/echoprobe/engine/traffic.h \
	src/echoprobe/net/awake_clock.h \
	src/echoprobe/net/chargen.c src/echoprobe/net/chargen.h \
	src/echoprobe/net/client_tls.c src/echoprobe/net/client_tls.h \
	src/echoprobe/net/egress.c src/echoprobe/net/egress.h \
	src/echoprobe/net/link.c src/echoprobe/net/link.h \
	src/echoprobe/net/mismatch.c src/echoprobe/net/mismatch.h \
	src/echoprobe/net/opening.c src/echoprobe/net/opening.h \
	src/echoprobe/net/pattern.c src/echoprobe/net/pattern.h \
	src/echoprobe/net/problem.c src/echoprobe/net/problem.h \
	src/echoprobe/net/surprise.c src/echoprobe/net/surprise.h \
	src/echoprobe/net/target.c src/echoprobe/net/target.h \
	src/echoprobe/net/wire.c src/echoprobe/net/wire.h \
	src/echoprobe/options.h \
	src/echoprobe/report/evidence.c src/echoprobe/report/evidence.h \
	src/echoprobe/report/figures.c src/echoprobe/report/figures.h \
	src/echoprobe/report/histogram.c src/echoprobe/report/histogram.h \
	src/echoprobe/report/plot.c src/echoprobe/report/plot.h \
	src/echoprobe/report/report.c src/echoprobe/report/report.h \
	src/echoprobe/report/timeline.c src/echoprobe/report/timeline.h \
	src/echoprobe/report/times.c src/echoprobe/report/times.h \
	src/echoprobe/report/verdict.c src/echoprobe/report/verdict.h
