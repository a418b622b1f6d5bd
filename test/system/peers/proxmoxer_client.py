"""Uses the simulator as any proxmoxer script would use Proxmox, and prints what it saw as JSON."""

import json
import sys
import time

try:
    from proxmoxer import ProxmoxAPI
    from proxmoxer.backends.https import AuthenticationError
    from proxmoxer.core import ResourceException
except ImportError:
    sys.exit("proxmoxer is missing. Run: apt-get install python3-proxmoxer python3-requests")

given = json.loads(sys.argv[1])


def connect(login):
    return ProxmoxAPI("127.0.0.1", port=given["port"], verify_ssl=given["ca"], timeout=120, **login)


def refusal(call):
    try:
        return {"accepted": call()}
    except ResourceException as error:
        return {"status": error.status_code, "reason": error.content}
    except AuthenticationError:
        return {"login": "refused"}


api = connect(given["login"])
oak = api.nodes("oak")


def wait(upid):
    while (task := oak.tasks(upid).status.get())["status"] == "running":
        time.sleep(0.05)
    return task["exitstatus"]


vmid = api.cluster.nextid.get()
guest = oak.qemu(vmid)
seen = {"release": api.version.get()["release"], "vmid": vmid}
seen["clone"] = wait(oak.qemu(9000).clone.post(newid=vmid, name="from-python", full=1))
guest.config.put(description=given["notes"])
seen["notes"] = guest.config.get()["description"]
seen["start"] = wait(guest.status.start.post())
seen["state"] = guest.status.current.get()["status"]
seen["second_start"] = wait(guest.status.start.post())
seen["errors"] = {
    "missing": refusal(oak.qemu(999).config.get),
    "taken": refusal(lambda: oak.qemu(9000).clone.post(newid=vmid)),
    "parameter": refusal(lambda: guest.config.put(cores="many")),
    "privilege": refusal(connect(given["weak"]).nodes("oak").qemu(vmid).status.stop.post),
    "secret": refusal(lambda: connect(given["wrong"]).version.get()),
}
seen["stop"] = wait(guest.status.stop.post())
seen["destroy"] = wait(guest.delete(purge=1))
json.dump(seen, sys.stdout)
