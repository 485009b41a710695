# Everything but main, so that the unit tests can link it. Lowest layer first.
libechod_a_SOURCES = \
	src/base/address.c src/base/address.h \
	src/base/arena.c src/base/arena.h \
	src/base/clock.c src/base/clock.h \
	src/base/cpus.c src/base/cpus.h \
	src/base/datagram.c src/base/datagram.h \
	src/base/descriptors.c src/base/descriptors.h \
	src/base/error.c src/base/error.h \
	src/base/log.c src/base/log.h \
	src/base/macros.h \
	src/base/memory.c src/base/memory.h \
	src/base/networks.c src/base/networks.h \
	src/base/socket.c src/base/socket.h \
	src/base/text.c src/base/text.h \
	src/loop/chooser.c src/loop/chooser.h \
	src/loop/group.c src/loop/group.h \
	src/loop/inbox.c src/loop/inbox.h \
	src/loop/loop.c src/loop/loop.h \
	src/loop/polling.c src/loop/polling.h \
	src/loop/ring.c src/loop/ring.h \
	src/proto/greeting.c src/proto/greeting.h \
	src/proto/proxy_header.c src/proto/proxy_header.h \
	src/tls/context.c src/tls/context.h \
	src/tls/error.c src/tls/error.h \
	src/tls/evidence.c src/tls/evidence.h \
	src/tls/files.c src/tls/files.h \
	src/tls/options.h \
	src/tls/self_signed.c src/tls/self_signed.h \
	src/tls/session.c src/tls/session.h \
	src/settings/compare.c src/settings/compare.h \
	src/settings/document.c src/settings/document.h \
	src/settings/guard.c src/settings/guard.h \
	src/settings/hint.c src/settings/hint.h \
	src/settings/key.h \
	src/settings/keys.c src/settings/keys.h \
	src/settings/kinds.h \
	src/settings/kinds_list.c \
	src/settings/kinds_network.c \
	src/settings/kinds_scalar.c \
	src/settings/kinds_text.c \
	src/settings/load.c src/settings/load.h \
	src/settings/parse.c src/settings/parse.h \
	src/settings/place.c src/settings/place.h \
	src/settings/print.c src/settings/print.h \
	src/settings/rules.c src/settings/rules.h \
	src/settings/settings.c src/settings/settings.h \
	src/settings/suggest.c src/settings/suggest.h \
	src/listener/admission.c src/listener/admission.h \
	src/listener/counters.c src/listener/counters.h \
	src/listener/listen_socket.c src/listener/listen_socket.h \
	src/listener/listener.c src/listener/listener.h \
	src/listener/listener_set.c src/listener/listener_set.h \
	src/listener/naming.c src/listener/naming.h \
	src/listener/rate_table.c src/listener/rate_table.h \
	src/listener/reasons.c src/listener/reasons.h \
	src/listener/server.c src/listener/server.h \
	src/echo/batch.c src/echo/batch.h \
	src/echo/closing.c src/echo/closing.h \
	src/echo/connection.c src/echo/connection.h \
	src/echo/direct.c src/echo/direct.h \
	src/echo/ending.c src/echo/ending.h \
	src/echo/greet.c src/echo/greet.h \
	src/echo/handshake.c src/echo/handshake.h \
	src/echo/keep.c src/echo/keep.h \
	src/echo/opening.c src/echo/opening.h \
	src/echo/plain.c src/echo/plain.h \
	src/echo/prefix.c src/echo/prefix.h \
	src/echo/proxy.c src/echo/proxy.h \
	src/echo/shaped.c src/echo/shaped.h \
	src/echo/splice_pipe.c src/echo/splice_pipe.h \
	src/echo/timer.c src/echo/timer.h \
	src/echo/tls.c src/echo/tls.h \
	src/echo/udp.c src/echo/udp.h \
	src/echo/worker.c src/echo/worker.h \
	src/accept/activated.c \
	src/accept/binder.c src/accept/binder.h \
	src/accept/boss.c src/accept/boss.h \
	src/daemon/control.c src/daemon/control.h \
	src/daemon/control_client.c \
	src/daemon/daemon.c src/daemon/daemon.h \
	src/daemon/descriptor_budget.c src/daemon/descriptor_budget.h \
	src/daemon/events.c src/daemon/events.h \
	src/daemon/handover.h \
	src/daemon/handover_bundle.c src/daemon/handover_bundle.h \
	src/daemon/handover_leave.c \
	src/daemon/handover_record.c src/daemon/handover_record.h \
	src/daemon/handover_take.c \
	src/daemon/http.c src/daemon/http.h \
	src/daemon/metrics.c src/daemon/metrics.h \
	src/daemon/options.c src/daemon/options.h \
	src/daemon/reload.c src/daemon/reload.h \
	src/daemon/routes.c src/daemon/routes.h \
	src/daemon/signals.c src/daemon/signals.h \
	src/daemon/state.h \
	src/daemon/status.c src/daemon/status.h \
	src/daemon/stop.c src/daemon/stop.h \
	src/daemon/systemd.c src/daemon/systemd.h \
	src/daemon/trim.c src/daemon/trim.h

libprobe_a_SOURCES = \
	src/probe/commands.h \
	src/probe/driver.c src/probe/driver.h \
	src/probe/exchange.c \
	src/probe/flights.c src/probe/flights.h \
	src/probe/help.c \
	src/probe/histogram.c src/probe/histogram.h \
	src/probe/idle.c \
	src/probe/link.c src/probe/link.h \
	src/probe/link_opening.c \
	src/probe/load.c \
	src/probe/options.c src/probe/options.h \
	src/probe/pattern.c src/probe/pattern.h \
	src/probe/ping.c \
	src/probe/problem.c src/probe/problem.h \
	src/probe/report.c src/probe/report.h \
	src/probe/session.c src/probe/session.h \
	src/probe/spread.c \
	src/probe/target.c src/probe/target.h
