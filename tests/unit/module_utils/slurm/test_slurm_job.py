import http.server
import socket
import threading

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._slurm import allocation, commands, supervisor
from ansible_collections.rayfleet.cluster.plugins.module_utils._slurm.dashboard_proxy import DashboardProxy
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError

UNSET = dict.fromkeys(("num_cpus", "num_gpus", "memory", "object_store_memory"))
MIB = 2**20


def offered(settings=(), **environ):
    environ = {"SLURM_JOB_CPUS_PER_NODE": "4(x2),8", "SLURM_NODEID": "2", **environ}
    return allocation.resources(environ, {**UNSET, **dict(settings)}, 2**40)


def test_each_node_offers_its_own_share_of_an_uneven_allocation_less_a_reserve_for_ray():
    assert offered(SLURM_MEM_PER_CPU="1003", SLURM_STEP_GPUS="2,3") == {
        **{"num_cpus": 8, "num_gpus": 2},
        **{"memory": 4900 * MIB, "object_store_memory": 2100 * MIB},
    }
    assert offered(SLURM_NODEID="1")["num_cpus"] == 4


def test_a_job_without_gpus_offers_none_whatever_it_can_see():
    assert offered(CUDA_VISIBLE_DEVICES="0,1")["num_gpus"] == 0


def test_a_job_with_all_of_a_nodes_memory_leaves_it_to_ray():
    assert offered(SLURM_MEM_PER_NODE="0")["memory"] is None


def test_a_setting_lowers_the_offer_and_never_raises_it():
    assert [offered({"num_cpus": n})["num_cpus"] for n in (0, 64)] == [0, 8]
    with pytest.raises(HostError, match="Raise memory"):
        offered({"object_store_memory": 2**30}, SLURM_MEM_PER_NODE="1000")


def test_two_jobs_that_start_at_one_block_get_different_ports():
    first, held = allocation.claim_ports(7)
    with held, socket.socket() as stranger:
        stranger.bind(("", first + allocation.BLOCK + 3))
        second, claim = allocation.claim_ports(7)
        claim.close()
    assert second not in (first, first + allocation.BLOCK)


def test_squeues_rows_are_read_with_their_gaps():
    rows = (
        "7|PENDING|1|N/A|N/A|N/A||ReqNodeNotAvail, UnavailableNodes:n[1-2]|/home/a|b|\n"
        "8|RUNNING|0|1000|4600|N/A|n[1-2]|None|/home/a|\n"
    )
    waiting, running = commands.parse_jobs(rows)
    assert (waiting.folder, waiting.start, waiting.active, waiting.hopeless) == ("/home/a|b", None, True, False)
    assert waiting._replace(reason="QOSMaxWallDurationPerJobLimit").hopeless
    assert not waiting._replace(reason="QOSMaxJobsPerUserLimit").hopeless
    assert [supervisor.notice_time(running, seconds) for seconds in (None, 600)] == [4480, 4000]
    assert supervisor.notice_time(running._replace(end=1060), None) == 1030


def test_the_gate_admits_an_address_only_once_it_has_shown_the_token():
    class Page(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()

    def answered(source, token=None):
        with socket.create_connection(("127.0.0.1", gate.port), 30, (source, 0)) as link:
            header = f"Authorization: Bearer {token}\r\n" if token else ""
            link.sendall(f"GET / HTTP/1.0\r\n{header}\r\n".encode())
            return link.recv(12) == b"HTTP/1.0 200"

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Page) as dashboard:
        threading.Thread(target=dashboard.serve_forever, daemon=True).start()
        gate = DashboardProxy(("127.0.0.1", 0), dashboard.server_port, "right")
        tries = [("127.0.0.2",), ("127.0.0.2", "wrong"), ("127.0.0.2", "right"), ("127.0.0.2",), ("127.0.0.3",)]
        assert [answered(*each) for each in tries] == [False, False, True, True, False]
        dashboard.shutdown()
