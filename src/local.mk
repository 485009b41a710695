# Everything but main, so that the unit tests can link it. Lowest layer first.
libechod_a_SOURCES = \
	src/base/address.c src/base/address.h \
	src/base/arena.c src/base/arena.h \
	src/base/bytes.h \
	src/base/cgroup.c src/base/cgroup.h \
	src/base/clock.c src/base/clock.h \
	src/base/descriptors.c src/base/descriptors.h \
	src/base/error.c src/base/error.h \
	src/base/fields.c src/base/fields.h \
	src/base/flags.c src/base/flags.h \
	src/base/list.h \
	src/base/log.c src/base/log.h \
	src/base/log_queue.c src/base/log_queue.h \
	src/base/macros.h \
	src/base/memory.c src/base/memory.h \
	src/base/networks.c src/base/networks.h \
	src/base/ports.c src/base/ports.h \
	src/base/random.c src/base/random.h \
	src/base/socket.c src/base/socket.h \
	src/base/text.c src/base/text.h \
	src/base/thread.c src/base/thread.h \
	src/loop/chooser.c src/loop/chooser.h \
	src/loop/group.c src/loop/group.h \
	src/loop/inbox.c src/loop/inbox.h \
	src/loop/loop.c src/loop/loop.h \
	src/loop/polling.c src/loop/polling.h \
	src/loop/ring.c src/loop/ring.h \
	src/loop/timers.c src/loop/timers.h \
	src/loop/turn.h \
	src/proto/greeting.c src/proto/greeting.h \
	src/proto/http_request.c src/proto/http_request.h \
	src/proto/proxy_header.c src/proto/proxy_header.h \
	src/tls/algorithms.c src/tls/algorithms.h \
	src/tls/builder.h \
	src/tls/client_auth.c src/tls/client_auth.h \
	src/tls/context.c src/tls/context.h \
	src/tls/diagnosis.c src/tls/diagnosis.h \
	src/tls/dtls.c src/tls/dtls.h \
	src/tls/error.c src/tls/error.h \
	src/tls/evidence.c src/tls/evidence.h \
	src/tls/facts.c src/tls/facts.h \
	src/tls/key_log.c src/tls/key_log.h \
	src/tls/options.h \
	src/tls/psk.c src/tls/psk.h \
	src/tls/report.c src/tls/report.h \
	src/tls/session.c src/tls/session.h \
	src/tls/trial.c src/tls/trial.h \
	src/tls/trust.c src/tls/trust.h \
	src/tls/issuing/authority.c src/tls/issuing/authority.h \
	src/tls/issuing/faults.c src/tls/issuing/faults.h \
	src/tls/issuing/identity.c src/tls/issuing/identity.h \
	src/tls/issuing/keyring.c src/tls/issuing/keyring.h \
	src/tls/issuing/names.c src/tls/issuing/names.h \
	src/tls/files/authorities.c src/tls/files/authorities.h \
	src/tls/files/bundle.c src/tls/files/bundle.h \
	src/tls/files/chain.c src/tls/files/chain.h \
	src/tls/files/file.c src/tls/files/file.h \
	src/tls/files/psk_table.c src/tls/files/psk_table.h \
	src/settings/compare.c src/settings/compare.h \
	src/settings/document.c src/settings/document.h \
	src/settings/guard.c src/settings/guard.h \
	src/settings/hint.c src/settings/hint.h \
	src/settings/key.h \
	src/settings/keys.c src/settings/keys.h \
	src/settings/kinds.h \
	src/settings/kinds_hosts.c \
	src/settings/kinds_list.c \
	src/settings/kinds_ports.c \
	src/settings/kinds_scalar.c \
	src/settings/kinds_text.c \
	src/settings/load.c src/settings/load.h \
	src/settings/parse.c src/settings/parse.h \
	src/settings/place.c src/settings/place.h \
	src/settings/print.c src/settings/print.h \
	src/settings/rules.c src/settings/rules.h \
	src/settings/settings.c src/settings/settings.h \
	src/settings/suggest.c src/settings/suggest.h \
	src/service/chargen.c \
	src/service/daytime.c \
	src/service/discard.c \
	src/service/echo.c \
	src/service/service.h \
	src/service/table.c src/service/table.h \
	src/listener/admission.c src/listener/admission.h \
	src/listener/buffer_budget.c src/listener/buffer_budget.h \
	src/listener/client_facts.c src/listener/client_facts.h \
	src/listener/connection_log.c src/listener/connection_log.h \
	src/listener/counters.c src/listener/counters.h \
	src/listener/greeting_facts.c src/listener/greeting_facts.h \
	src/listener/handshake_log.c src/listener/handshake_log.h \
	src/listener/listen_socket.c src/listener/listen_socket.h \
	src/listener/listener.c src/listener/listener.h \
	src/listener/listener_set.c src/listener/listener_set.h \
	src/listener/local_networks.c src/listener/local_networks.h \
	src/listener/naming.c src/listener/naming.h \
	src/listener/reasons.c src/listener/reasons.h \
	src/listener/server.c src/listener/server.h \
	src/listener/socket_buffer.c src/listener/socket_buffer.h \
	src/listener/turn_histogram.c src/listener/turn_histogram.h \
	src/datagram/answer.c src/datagram/answer.h \
	src/datagram/context.h \
	src/datagram/engine.c src/datagram/engine.h \
	src/datagram/exchange.c src/datagram/exchange.h \
	src/datagram/faults.c src/datagram/faults.h \
	src/datagram/guard.c src/datagram/guard.h \
	src/datagram/message.c src/datagram/message.h \
	src/datagram/outcome.c src/datagram/outcome.h \
	src/datagram/placement.c src/datagram/placement.h \
	src/datagram/rate_table.c src/datagram/rate_table.h \
	src/datagram/dtls/input.c src/datagram/dtls/input.h \
	src/datagram/dtls/sender.c src/datagram/dtls/sender.h \
	src/datagram/dtls/session.c src/datagram/dtls/session.h \
	src/stream/batch.c src/stream/batch.h \
	src/stream/closing.c src/stream/closing.h \
	src/stream/connection.c src/stream/connection.h \
	src/stream/context.h \
	src/stream/events.c src/stream/events.h \
	src/stream/handover.c src/stream/handover.h \
	src/stream/input.c src/stream/input.h \
	src/stream/lifetime.c src/stream/lifetime.h \
	src/stream/listing.c src/stream/listing.h \
	src/stream/opening.c src/stream/opening.h \
	src/stream/output.c src/stream/output.h \
	src/stream/scheduler.c src/stream/scheduler.h \
	src/stream/serving.c src/stream/serving.h \
	src/stream/splice.c src/stream/splice.h \
	src/stream/splice_pipe.c src/stream/splice_pipe.h \
	src/stream/streams.c src/stream/streams.h \
	src/stream/timeouts.c src/stream/timeouts.h \
	src/stream/transport.h \
	src/stream/transport_plain.c src/stream/transport_plain.h \
	src/stream/transport_tls.c src/stream/transport_tls.h \
	src/stream/work_queue.c src/stream/work_queue.h \
	src/stream/faults/fault_close.c src/stream/faults/fault_close.h \
	src/stream/faults/fault_queue.c src/stream/faults/fault_queue.h \
	src/stream/faults/prefix.c src/stream/faults/prefix.h \
	src/stream/steps/greeting.c \
	src/stream/steps/handshake.c \
	src/stream/steps/proxy.c \
	src/stream/steps/step.h \
	src/accept/activated.c src/accept/activated.h \
	src/accept/binder.c src/accept/binder.h \
	src/accept/boss.c src/accept/boss.h \
	src/worker/worker.c src/worker/worker.h \
	src/daemon/clients.c src/daemon/clients.h \
	src/daemon/control.c src/daemon/control.h \
	src/daemon/control_client.c src/daemon/control_client.h \
	src/daemon/daemon.c src/daemon/daemon.h \
	src/daemon/descriptor_budget.c src/daemon/descriptor_budget.h \
	src/daemon/events.c src/daemon/events.h \
	src/daemon/handover_bundle.c src/daemon/handover_bundle.h \
	src/daemon/handover_leave.c src/daemon/handover_leave.h \
	src/daemon/handover_record.c src/daemon/handover_record.h \
	src/daemon/handover_take.c src/daemon/handover_take.h \
	src/daemon/health.c src/daemon/health.h \
	src/daemon/http.c src/daemon/http.h \
	src/daemon/http_connection.c src/daemon/http_connection.h \
	src/daemon/http_sockets.c src/daemon/http_sockets.h \
	src/daemon/issue.c src/daemon/issue.h \
	src/daemon/metrics.c src/daemon/metrics.h \
	src/daemon/options.c src/daemon/options.h \
	src/daemon/reload.c src/daemon/reload.h \
	src/daemon/report.c src/daemon/report.h \
	src/daemon/requests.c src/daemon/requests.h \
	src/daemon/routes.c src/daemon/routes.h \
	src/daemon/signals.c src/daemon/signals.h \
	src/daemon/state.h \
	src/daemon/status.c src/daemon/status.h \
	src/daemon/stop.c src/daemon/stop.h \
	src/daemon/systemd.c src/daemon/systemd.h \
	src/daemon/task.c src/daemon/task.h \
	src/daemon/trim.c src/daemon/trim.h

libprobe_a_SOURCES = \
	src/probe/awake_clock.h \
	src/probe/blocking.c src/probe/blocking.h \
	src/probe/chargen.c src/probe/chargen.h \
	src/probe/client_tls.c src/probe/client_tls.h \
	src/probe/command.h \
	src/probe/command_line.c src/probe/command_line.h \
	src/probe/commands.c src/probe/commands.h \
	src/probe/driver.c src/probe/driver.h \
	src/probe/endpoint.c src/probe/endpoint.h \
	src/probe/exchange.c \
	src/probe/flags.c src/probe/flags.h \
	src/probe/flights.c src/probe/flights.h \
	src/probe/help.c src/probe/help.h \
	src/probe/histogram.c src/probe/histogram.h \
	src/probe/idle_round.c src/probe/idle_round.h \
	src/probe/link.c src/probe/link.h \
	src/probe/link_opening.c \
	src/probe/lone_datagram.c src/probe/lone_datagram.h \
	src/probe/mismatch.c src/probe/mismatch.h \
	src/probe/one_way.c src/probe/one_way.h \
	src/probe/options.h \
	src/probe/outages.c src/probe/outages.h \
	src/probe/pattern.c src/probe/pattern.h \
	src/probe/problem.c src/probe/problem.h \
	src/probe/reactor.c src/probe/reactor.h \
	src/probe/report.c src/probe/report.h \
	src/probe/session.c src/probe/session.h \
	src/probe/share.h \
	src/probe/target.c src/probe/target.h \
	src/probe/times.c src/probe/times.h \
	src/probe/totals.c src/probe/totals.h \
	src/probe/totals_report.c src/probe/totals_report.h \
	src/probe/commands/check.c \
	src/probe/commands/idle.c \
	src/probe/commands/load.c \
	src/probe/commands/mtu.c \
	src/probe/commands/ping.c \
	src/probe/commands/ports.c \
	src/probe/commands/spread.c \
	src/probe/commands/watch.c \
	src/probe/checks/checker.c src/probe/checks/checker.h \
	src/probe/checks/content.c \
	src/probe/checks/cross_talk.c \
	src/probe/checks/datagrams.c \
	src/probe/checks/flow.c \
	src/probe/checks/half_close.c \
	src/probe/checks/measure.c \
	src/probe/checks/small_delay.c \
	src/probe/checks/tests.h \
	src/probe/checks/transfer.c src/probe/checks/transfer.h
